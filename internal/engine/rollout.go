package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/upgrade"
)

// This is the part of a deploy that involves the other nodes. One that is down is left out: it follows the
// catalogue when it is back.

// announcePatience is how long a deploy waits for a node that is up, but behind.
const announcePatience = 5 * time.Second

type preparation struct {
	Stamp string
	App   []byte
}

// prepareNodes has every node run the next version's program until release.
func (d *deploy) prepareNodes(ctx context.Context) (release func(), err error) {
	q := preparation{Stamp: d.Stamp}
	if q.App, err = json.Marshal(d.next); err != nil {
		return nil, err
	}
	holding, cancel := context.WithCancel(ctx)
	var streams sync.WaitGroup
	release = func() { cancel(); streams.Wait() }
	outcomes := make(chan error, len(d.state.Members))
	for _, m := range d.state.Members {
		streams.Go(func() {
			var once sync.Once
			err := d.ops.prepare.Call(holding, m.ID, q, func(context.Context, none) error {
				once.Do(func() { outcomes <- nil })
				return nil
			})
			switch {
			case fault.ClassOf(err) == fault.Unavailable && m.ID != d.node.ID():
				err = nil
			case fault.ClassOf(err) == fault.Refused && len(d.state.Members) > 1:
				err = d.refusal(fmt.Errorf("on node %s: %w", m.Addr, err))
			case fault.ClassOf(err) == fault.Refused:
				err = d.refusal(err)
			}
			once.Do(func() { outcomes <- err })
		})
	}
	for range d.state.Members {
		if err := <-outcomes; err != nil {
			release()
			return nil, err
		}
	}
	return release, nil
}

func (e *Engine) servePrepare(ctx context.Context, q preparation, send peer.Send[none]) error {
	ctx, cancel := notify.Both(ctx, e.life)
	defer cancel()
	a := new(app.App)
	if err := json.Unmarshal(q.App, a); err != nil {
		return err
	}
	if _, err := e.node.Sync(ctx); err != nil { // for the binaries
		return err
	}
	var p *program
	var release func()
	if err := e.read(func() error { p, release = e.hold(q.Stamp, a); return nil }); err != nil {
		return err
	}
	defer release()
	var problem error
	if err := e.changed.Await(ctx, func() bool {
		links, err := p.state()
		problem = err
		return links != nil || err != nil
	}); err != nil {
		return err
	}
	if problem != nil {
		return fault.Refused.Errorf("%w", problem)
	}
	if err := send(ctx, none{}); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// announce returns once every node knows a revision, and every shard has followed it.
func (d *deploy) announce(ctx context.Context, a *app.App, revision uint64) error {
	d.tellNodes(ctx, revision)
	_, err := d.ops.reach.onAll(ctx, d.Engine, &app.App{}, gateWait{App: a.ID, Revision: revision})
	if fault.ClassOf(err) == fault.Unavailable && !errors.Is(err, fault.ErrMoved) {
		return fault.Unavailable.Errorf("the change to app %s has been made, but has not reached every shard: %w", d.Name, err)
	}
	return err
}

// tellNodes gives the nodes time to act on a revision, which stands whether or not they do.
func (e *Engine) tellNodes(ctx context.Context, revision uint64) {
	ctx, cancel := context.WithTimeout(ctx, announcePatience)
	defer cancel()
	var told sync.WaitGroup
	for _, m := range e.node.Catalog().Members {
		told.Go(func() { _, _ = e.ops.catchUp.Call(ctx, m.ID, revision) })
	}
	told.Wait()
}

func (e *Engine) serveCatchUp(ctx context.Context, revision uint64) (none, error) {
	return none{}, e.changed.Await(ctx, func() bool { return e.followed.Load() >= revision })
}

type gateWait struct {
	App      uint32
	Revision uint64
	Owners   []uint32 // whose cursors in the outboxes are wanted
}

// reach returns once the shard has followed an app's entry up to a revision.
func (l *leader) reach(ctx context.Context, _ target, q gateWait) (upgrade.Cursors, error) {
	if err := l.confirm(ctx); err != nil {
		return nil, err
	}
	e := l.engine
	if err := e.changed.Await(ctx, func() bool {
		gate, state := l.Ledger.Gate(q.App), e.node.Catalog()
		return gate.Revision >= q.Revision || gate.Version == 0 && state.Revision >= q.Revision && state.AppByID(q.App) == nil
	}); err != nil {
		return nil, err
	}
	return upgrade.ReadCursors(l.DB(), q.Owners, e.shards())
}

func (l *leader) inspect(ctx context.Context, _ target, q upgrade.Inspection) (upgrade.Holdings, error) {
	if err := l.confirm(ctx); err != nil {
		return upgrade.Holdings{}, err
	}
	return q.Run(l.DB(), l.Ledger)
}
