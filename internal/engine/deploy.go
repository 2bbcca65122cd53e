package engine

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/upgrade"
)

// Deployment is a new version of an app.
type Deployment struct {
	App *app.App // the engine keeps it, and fills in its ids
	// Binaries has a local file for each of App.Plugins, or none if their actions are linked in.
	Binaries []string
	// Drop names the tables, topics, subscriptions and actions whose data may be removed.
	Drop []string
}

// Deploy switches an app to a new version, between two epochs, and returns once that runs. If it is
// refused the old version goes on. A version equal to the running one changes nothing.
func (e *Engine) Deploy(ctx context.Context, d Deployment) (*app.App, error) {
	e.deploying.Lock()
	defer e.deploying.Unlock()
	if e.life.Err() != nil {
		return nil, errClosed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.life, cancel)()
	defer e.tidy()

	if len(d.Binaries) > 0 && len(d.Binaries) != len(d.App.Plugins) {
		return nil, fault.Invalid.Errorf("the app has %d plugins, and %d binaries came with it", len(d.App.Plugins), len(d.Binaries))
	}
	for i, path := range d.Binaries {
		var err error
		if d.App.Plugins[i].Hash, err = e.storeBinary(ctx, path); err != nil {
			return nil, fmt.Errorf("store plugin %s: %w", d.App.Plugins[i].Path, err)
		}
	}
	if err := e.deploy(ctx, d); err != nil {
		return nil, err
	}
	return withDispatcher(ctx, e, d.App.Name, func(d *grain.Dispatcher) (*app.App, error) { return d.App, nil })
}

func (e *Engine) deploy(ctx context.Context, d Deployment) error {
	in, _ := e.instance(d.App.Name)
	old := &app.App{}
	if in != nil {
		old = in.state().app
	}
	lastID, err := readLastID(e.db)
	if err != nil {
		return err
	}
	plan, err := upgrade.NewPlan(old, d.App, lastID, d.Drop)
	if err != nil {
		return refusal(d.App, err)
	}
	if in != nil && in.state().problem == nil && sameApp(old, d.App) {
		return nil
	}
	d.App.Version++
	links, err := e.connect(ctx, d.App)
	if err != nil {
		return refusal(d.App, err)
	}
	if in == nil {
		in = newInstance(d.App)
	}
	unused, err := e.switchOver(in, plan, links)
	closeLinks(unused)
	return err
}

// switchOver stops the old version, so that what it would leave behind can be checked, and then runs
// either the new version or the old one again. It returns the links of the other.
func (e *Engine) switchOver(in *instance, plan *upgrade.Plan, links []*link.Link) ([]*link.Link, error) {
	in.appending.Lock()
	defer in.appending.Unlock()
	oldLinks := in.halt()
	var b pebble.Batch
	err := plan.Stage(&b, e.db, e.ledger)
	if err != nil {
		err = refusal(plan.New, err)
	} else if err = stageApp(&b, plan.New, plan.LastID); err == nil {
		err = e.write(context.Background(), &b) // its outcome must not be left unknown
	}
	if err != nil {
		if plan.Old.ID != 0 {
			in.run(e, oldLinks)
		}
		return links, err
	}
	in.set(instanceState{app: plan.New, ready: true})
	in.run(e, links)
	e.mu.Lock()
	defer e.mu.Unlock()
	e.apps[plan.New.Name] = in
	return oldLinks, nil
}

func refusal(a *app.App, cause error) error {
	return fault.Refused.Errorf("deploy of %s refused: %w", a.Name, cause)
}

func sameApp(a, b *app.App) bool {
	x, errA := json.Marshal(a)
	y, errB := json.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(x, y)
}

func (e *Engine) tidy() {
	if err := e.dropUnusedBinaries(); err != nil {
		e.config.Logger.Warn("old plugin binaries remain until the next deploy", "error", err)
	}
}

// Remove deletes an app with all its data.
func (e *Engine) Remove(_ context.Context, name string) error {
	e.deploying.Lock()
	defer e.deploying.Unlock()
	in, err := e.instance(name)
	if err != nil {
		return err
	}
	if e.life.Err() != nil {
		return errClosed
	}
	in.appending.Lock()
	defer in.appending.Unlock()
	links, a := in.halt(), in.state().app
	var b pebble.Batch
	for _, id := range upgrade.IDs(a) {
		keys.Drop(&b, id)
	}
	if err := e.write(context.Background(), &b); err != nil {
		in.run(e, links)
		return err
	}
	closeLinks(links)
	e.mu.Lock()
	delete(e.apps, name)
	e.mu.Unlock()
	in.set(instanceState{app: &app.App{Name: name}})
	e.tidy()
	return nil
}
