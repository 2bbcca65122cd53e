package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/turn"
)

// instance is an app on this node, through all its versions.
type instance struct {
	current atomic.Pointer[instanceState]
	metrics grain.Metrics
	// appending is held by appends, and keeps them from passing one version's checks and landing in the next.
	appending sync.RWMutex
	// halt stops the app, and returns its links, which are then the caller's. Hold Engine.deploying.
	halt func() []*link.Link
}

// instanceState does not change. It is replaced, and then its channel is closed.
type instanceState struct {
	app        *app.App
	dispatcher *grain.Dispatcher // nil while it starts or switches
	problem    error             // why it does not start
	ready      bool
	replaced   chan struct{}
}

func newInstance(a *app.App) *instance {
	in := &instance{halt: func() []*link.Link { return nil }}
	in.current.Store(&instanceState{app: a, replaced: make(chan struct{})})
	return in
}

func (in *instance) state() *instanceState { return in.current.Load() }

func (in *instance) set(s instanceState) {
	s.replaced = make(chan struct{})
	close(in.current.Swap(&s).replaced)
}

// run keeps the current version running until halt. Without links it starts its own.
func (in *instance) run(e *Engine, links []*link.Link) {
	a := in.state().app
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	in.halt = func() []*link.Link {
		cancel()
		<-done
		in.halt = func() []*link.Link { return nil }
		return links
	}
	go func() {
		defer close(done)
		for pause := 10 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
			var err error
			if links == nil {
				links, err = e.connect(ctx, a)
			}
			if err == nil {
				err = in.dispatch(ctx, e, a, links)
			}
			if ctx.Err() != nil {
				return
			}
			if before := in.state().problem; before == nil || before.Error() != err.Error() {
				e.config.Logger.Error("app is not running", "app", a.Name, "error", err)
			}
			in.set(instanceState{app: a, problem: err})
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return
			}
		}
	}()
}

// dispatch runs one tenure.
func (in *instance) dispatch(ctx context.Context, e *Engine, a *app.App, links []*link.Link) error {
	if _, err := e.shard.Lead(ctx); err != nil {
		return err
	}
	d, err := grain.Start(ctx, grain.Config{
		App: a, Shard: e.shard, Ledger: e.ledger, Links: links, Clock: e.now, Virtual: e.config.Clock != nil,
		Metrics: &in.metrics, Logger: e.config.Logger, Tuning: e.config.Tuning,
	})
	if err != nil {
		return err
	}
	in.set(instanceState{app: a, dispatcher: d, ready: true})
	select {
	case <-d.Done():
	case <-ctx.Done():
		in.set(instanceState{app: a, ready: true})
		d.Stop()
	}
	return d.Err()
}

// connect starts the runners of a version, and checks that they serve all its actions.
func (e *Engine) connect(ctx context.Context, a *app.App) (links []*link.Link, err error) {
	defer func() {
		if err != nil {
			closeLinks(links)
			links = nil
		}
	}()
	if a, err = a.WithSecrets(e.config.LookupEnv); err != nil {
		return nil, err
	}
	for _, p := range a.Plugins {
		if p.Hash == "" { // its actions are linked in
			continue
		}
		path, err := e.extractBinary(p.Hash)
		if err != nil {
			return links, fmt.Errorf("plugin %s: %w", p.Path, err)
		}
		l, err := link.Plugin{Name: p.Path, Path: path, App: a, Output: e.config.Output, Logger: e.config.Logger}.Start(ctx)
		if err != nil {
			return links, err
		}
		links = append(links, l)
	}
	for _, p := range []*turn.Program{e.config.Linked, e.builtIn()} {
		if p != nil {
			l, err := link.InProcess(a, p, e.config.Logger, e.config.RunnerCache)
			if err != nil {
				return links, err
			}
			links = append(links, l)
		}
	}
	return links, checkServed(a, links)
}

// builtIn is the program of the actions that need no plugin.
func (e *Engine) builtIn() *turn.Program {
	return &turn.Program{Providers: slices.Concat([]turn.Provider{query.Provide}, e.config.Connectors, []turn.Provider{idleSink})}
}

func idleSink(_ context.Context, _ *app.App, spec *app.Action) (turn.Func, error) {
	if spec.Type != app.TypeSink {
		return nil, nil
	}
	return func(*turn.Turn, *turn.Message) error { return nil }, nil
}

func checkServed(a *app.App, links []*link.Link) error {
	var missing []string
	for _, action := range a.Actions {
		if !slices.ContainsFunc(links, func(l *link.Link) bool { return slices.Contains(l.Actions(), action.ID) }) {
			if action.Query != nil {
				return query.Unserved(action)
			}
			missing = append(missing, fmt.Sprintf("%q of table %s", action.Method, action.Table))
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("no plugin serves action %s: add it to a plugin's handler.Actions, or remove it from the app", strings.Join(missing, ", "))
	}
	return nil
}

func closeLinks(links []*link.Link) {
	for _, l := range links {
		l.Close()
	}
}

// withDispatcher runs f on an app's dispatcher, and again on the next if that one stops first.
func withDispatcher[T any](ctx context.Context, e *Engine, name string, f func(*grain.Dispatcher) (T, error)) (none T, _ error) {
	for {
		in, err := e.instance(name)
		if err != nil {
			return none, err
		}
		s := in.state()
		if s.problem != nil {
			return none, fault.Failed.Errorf("app %s is not running: %w", name, s.problem)
		}
		if s.dispatcher != nil {
			if result, err := f(s.dispatcher); !errors.Is(err, grain.ErrStopped) {
				return result, err
			}
		}
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return none, ctx.Err()
		case <-e.life.Done():
			return none, errClosed
		}
	}
}
