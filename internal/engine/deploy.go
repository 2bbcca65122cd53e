package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/upgrade"
)

// The leader of the catalogue runs deploys, one at a time. It has every node start the new version's plugins,
// pauses the app on every shard, checks what the app holds, and then commits the version or ends the pause.
// Each step is a change to the catalogue that the shards' leaders follow, so a deploy that loses its
// coordinator leaves at most a pause, which the next one ends.

// pausePatience bounds how long a deploy keeps an app paused for a shard that does not answer.
const pausePatience = 30 * time.Second

// Deployment is a new version of an app.
type Deployment struct {
	App *app.App
	// Binaries has a local file for each of App.Plugins, or none if their actions are linked in.
	Binaries []string
	// Drop names the tables, topics, subscriptions and actions whose data may be removed.
	Drop []string
}

type deployRequest struct {
	Name  string
	Spec  []byte // the app as JSON; none to remove the app
	Drop  []string
	Stamp string
}

// Deploy switches an app to a new version, between two epochs, and returns once that runs. If it is
// refused the old version goes on. A version equal to the running one changes nothing.
func (e *Engine) Deploy(ctx context.Context, d Deployment) (_ *app.App, err error) {
	if len(d.Binaries) > 0 && len(d.Binaries) != len(d.App.Plugins) {
		return nil, fault.Invalid.Errorf("the app has %s, but the number of binaries is %d", plural.Of(len(d.App.Plugins), "plugin"), len(d.Binaries))
	}
	ctx, cancel := notify.Both(ctx, e.life)
	defer cancel()
	// The end of another deploy, or of an attempt at this one, may drop a binary before the coordinator takes it up.
	const attempts = 10
	q := deployRequest{Name: d.App.Name, Drop: d.Drop, Stamp: rand.Text()}
	for range attempts {
		if err = e.storeAndDeploy(ctx, d, q); !errors.Is(err, fault.ErrStale) {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	return e.App(d.App.Name)
}

func (e *Engine) storeAndDeploy(ctx context.Context, d Deployment, q deployRequest) (err error) {
	for i, path := range d.Binaries {
		if d.App.Plugins[i].Hash, err = e.storeBinary(ctx, path); err != nil {
			return fmt.Errorf("store plugin %s: %w", d.App.Plugins[i].Path, err)
		}
	}
	if q.Spec, err = json.Marshal(d.App); err != nil {
		return err
	}
	return e.requestDeploy(ctx, q)
}

// Remove deletes an app with all its data.
func (e *Engine) Remove(ctx context.Context, name string) error {
	if _, err := e.App(name); err != nil {
		return err
	}
	return e.requestDeploy(ctx, deployRequest{Name: name})
}

func (e *Engine) requestDeploy(ctx context.Context, q deployRequest) error {
	err := e.node.Route(ctx, cluster.Control, func(leader shard.NodeID) error {
		_, err := e.ops.deploy.Call(ctx, leader, q)
		return err
	})
	if err == nil {
		_, err = e.node.Sync(ctx)
	}
	return err
}

// coordinate lets this node run deploys for as long as it leads the catalogue.
func (e *Engine) coordinate(life context.Context) {
	if e.deploying.Acquire(life, 1) != nil {
		return
	}
	e.resume(life)
	e.deploying.Release(1)
	e.mu.Lock()
	e.coordinating = life
	e.mu.Unlock()
	<-life.Done()
}

// resume ends every pause, unless the leadership ends first.
func (e *Engine) resume(life context.Context) {
	for life.Err() == nil && e.node.Update(life, func(s *catalog.State) error {
		outcome := cluster.Unchanged
		for i := range s.Apps {
			if entry := &s.Apps[i]; entry.Paused {
				entry.Paused, entry.Revision, outcome = false, s.Revision, nil
			}
		}
		return outcome
	}) != nil {
		_ = e.pause(life, 100*time.Millisecond)
	}
}

func (e *Engine) serveDeploy(ctx context.Context, q deployRequest) (none, error) {
	if e.deploying.Acquire(ctx, 1) != nil {
		return none{}, context.Cause(ctx)
	}
	defer e.deploying.Release(1)
	e.mu.Lock()
	life := e.coordinating
	e.mu.Unlock()
	if life == nil || life.Err() != nil {
		return none{}, fault.ErrMoved
	}
	ctx, cancel := notify.Both(ctx, life)
	defer cancel()
	state, err := e.node.Sync(ctx)
	if err != nil {
		return none{}, err
	}
	d := &deploy{Engine: e, tenure: life, deployRequest: q, state: state, old: catalog.Entry{App: &app.App{}}, next: &app.App{}}
	if entry := state.App(q.Name); entry != nil {
		d.old = *entry
	}
	defer func() { e.dropBinaries(life, d.old.App, d.next) }()
	defer e.resume(life)
	if q.Spec == nil {
		return none{}, d.remove(ctx)
	}
	return none{}, d.run(ctx)
}

// deploy is one attempt at a request.
type deploy struct {
	*Engine
	deployRequest
	tenure context.Context // ends when this node stops coordinating
	state  *catalog.State  // as it began
	old    catalog.Entry
	next   *app.App
}

func (d *deploy) run(ctx context.Context) error {
	if d.old.Stamp == d.Stamp { // an earlier coordinator got this far
		return d.announce(ctx, d.old.App, d.old.Revision)
	}
	if err := json.Unmarshal(d.Spec, d.next); err != nil {
		return err
	}
	plan, err := upgrade.NewPlan(d.old.App, d.next, d.state.LastID, d.Drop)
	if err == nil {
		err = checkDrop(plan, d.Drop)
	}
	if err != nil {
		return d.refusal(err)
	}
	if sameApp(d.old.App, d.next) && !d.failing(d.old.Stamp) {
		return nil
	}
	if err := d.checkBinaries(d.next); err != nil {
		d.next = &app.App{} // what there is of them may be on its way
		return err
	}
	d.next.Version++
	release, err := d.prepareNodes(ctx)
	if err != nil {
		return err
	}
	defer release()
	if d.old.App.ID != 0 {
		if err := d.pauseAndCheck(ctx, plan); err != nil {
			return err
		}
	}
	err = d.change(ctx, func(s *catalog.State) {
		s.Apps = append(d.others(s), catalog.Entry{App: d.next, Stamp: d.Stamp, Revision: s.Revision})
		slices.SortFunc(s.Apps, func(a, b catalog.Entry) int { return strings.Compare(a.App.Name, b.App.Name) })
		s.LastID = plan.LastID
	})
	if err != nil {
		return err
	}
	return d.announce(ctx, d.next, d.old.Revision)
}

func (d *deploy) remove(ctx context.Context) error {
	if d.old.App.ID == 0 { // an earlier attempt did it
		return nil
	}
	if err := d.change(ctx, func(s *catalog.State) { s.Apps = d.others(s) }); err != nil {
		return err
	}
	return d.announce(ctx, d.old.App, d.old.Revision)
}

func (d *deploy) others(s *catalog.State) []catalog.Entry {
	return slices.DeleteFunc(s.Apps, func(e catalog.Entry) bool { return e.App.Name == d.Name })
}

// change updates the catalogue, unless another coordinator has touched the app, and notes the revision.
func (d *deploy) change(ctx context.Context, apply func(*catalog.State)) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// Its outcome is awaited even if the caller leaves: a pause that committed after the clean-up would stay.
	var revision uint64
	err := d.node.Update(d.tenure, func(s *catalog.State) error {
		if now := s.App(d.Name); s.LastID != d.state.LastID || (now == nil) != (d.old.Revision == 0) || now != nil && now.Revision != d.old.Revision {
			return fault.ErrMoved
		}
		apply(s)
		revision = s.Revision
		return nil
	})
	d.old.Revision = revision
	return err
}

func (d *deploy) pauseAndCheck(ctx context.Context, plan *upgrade.Plan) error {
	old := d.old.App
	// A shard with no leader is better found before the pause.
	if _, err := d.ops.reach.onAll(ctx, d.Engine, old, gateWait{App: old.ID, Revision: d.old.Revision}); err != nil {
		return err
	}
	if err := d.change(ctx, func(s *catalog.State) { s.App(d.Name).Paused, s.App(d.Name).Revision = true, s.Revision }); err != nil {
		return err
	}
	patient, cancel := context.WithTimeoutCause(ctx, pausePatience, d.refusal(fmt.Errorf("not every shard has paused the app within %s", pausePatience)))
	defer cancel()
	cursors, err := d.ops.reach.onAll(patient, d.Engine, old, gateWait{App: old.ID, Revision: d.old.Revision, Owners: upgrade.Senders(old)})
	if err != nil {
		return err
	}
	holdings, err := everyShard(ctx, d.Engine, old, func(ctx context.Context, to target) (upgrade.Holdings, error) {
		return d.ops.inspect(ctx, to, plan.Inspection(to.Shard, cursors))
	})
	if err != nil {
		return err
	}
	if err := plan.Check(holdings); err != nil {
		return d.refusal(err)
	}
	return nil
}

func (d *deploy) refusal(cause error) error {
	return fault.Refused.Errorf("deploy of %s refused: %w", d.Name, cause)
}

func (e *Engine) failing(stamp string) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.programs[stamp] != nil && e.programs[stamp].problem != nil
}

func sameApp(a, b *app.App) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}
