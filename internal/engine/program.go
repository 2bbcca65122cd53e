package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/turn"
)

// program is the runners of one deploy of an app on this node, which all its shards share. Every node runs
// them, also one that leads nothing, so that it can take over at once. The engine's mutex guards the fields.
type program struct {
	engine  *Engine
	app     *app.App
	holders int
	stop    context.CancelFunc

	links   []*link.Link // once they run
	problem error        // why they do not
}

func (p *program) state() ([]*link.Link, error) {
	p.engine.mu.Lock()
	defer p.engine.mu.Unlock()
	return p.links, p.problem
}

// hold keeps a deploy's program running, or trying to start, until release.
func (e *Engine) hold(stamp string, a *app.App) (_ *program, release func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	p := e.programs[stamp]
	if p == nil {
		ctx, stop := context.WithCancel(context.Background())
		p = &program{engine: e, app: a, stop: stop}
		e.programs[stamp] = p
		e.workers.Go(func() { p.run(ctx, stamp) })
	}
	p.holders++
	return p, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if p.holders--; p.holders == 0 {
			delete(e.programs, stamp)
			p.stop()
		}
	}
}

func (p *program) run(ctx context.Context, stamp string) {
	e := p.engine
	defer e.removeBinaries()
	defer e.forgetMeters()
	for pause := 10 * time.Millisecond; ctx.Err() == nil; pause = min(2*pause, 10*time.Second) {
		links, err := e.connect(ctx, p.app)
		if err == nil {
			defer closeLinks(links)
		}
		if ctx.Err() != nil || e.life.Err() != nil && err != nil {
			return
		}
		e.mu.Lock()
		before := p.problem
		p.links, p.problem = links, err
		e.mu.Unlock()
		e.changed.Fire()
		if err == nil {
			<-ctx.Done()
			return
		}
		if entry := e.node.Catalog().App(p.app.Name); entry != nil && entry.Stamp == stamp && (before == nil || before.Error() != err.Error()) {
			e.config.Logger.Error("app is not running", "app", p.app.Name, "error", err)
		}
		select {
		case <-time.After(max(pause, 100*time.Millisecond)):
		case <-ctx.Done():
		}
	}
}

// followCatalog holds the program of each app, and keeps the tokens current, until the engine closes.
func (e *Engine) followCatalog() {
	var held []func()
	follow := func(entries []catalog.Entry) {
		before := held
		held = nil
		for _, entry := range entries {
			_, release := e.hold(entry.Stamp, entry.App)
			held = append(held, release)
		}
		for _, release := range before {
			release()
		}
	}
	defer follow(nil)
	var seen *catalog.State
	_ = e.changed.Await(e.life, func() bool { // until the engine closes
		if now := e.node.Catalog(); now != seen && e.node.Synced() {
			if seen == nil { // versions may have ended while this node was down
				e.removeBinaries()
			}
			seen = now
			follow(now.Apps)
			e.currentTokens()
			e.followed.Store(now.Revision)
			e.changed.Fire()
		}
		return false
	})
}

func (e *Engine) everyProgram(holds func(*program) bool) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return !slices.ContainsFunc(e.node.Catalog().Apps, func(entry catalog.Entry) bool {
		p := e.programs[entry.Stamp]
		return p == nil || !holds(p)
	})
}

// programsTried does not ask that they run: an app that fails everywhere must not pin the shards in place.
func (e *Engine) programsTried() bool {
	return e.everyProgram(func(p *program) bool { return p.links != nil || p.problem != nil })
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
