// Package handlertest runs an app inside a test: the server's own engine, in memory, on a virtual clock.
//
// Each method that gives the app something to do returns once all that follows from it has settled, so a
// test never sleeps or polls. The clock stands still until the test moves it. A mistake of the test's own,
// such as an unknown topic, ends the test.
package handlertest

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/virtual"
	"github.com/grainmill/grainmill/internal/wire"
)

// T is what the kit needs of a *testing.T.
type T interface {
	Helper()
	Cleanup(func())
	Logf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// App is a running app. Use it from the test's goroutine; tests that have one each may run in parallel.
type App struct {
	t     T
	ctx   context.Context
	node  *virtual.Node
	calls []*Call // that have had no answer
	wait  sync.WaitGroup
}

// New starts the app in an app.yaml, a directory that holds one, or a .siddhi file. The actions and options
// are those that its plugin gives to [handler.Serve]; no plugin is built. The clock starts at midnight UTC on
// 1 January 2000, the app logs to the test's log, and it stops when the test ends.
func New(t T, path string, actions handler.Actions, options ...handler.Option) *App {
	t.Helper()
	file, source, err := appfile.Read(path)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return start(t, file, source, actions, options)
}

// FromYAML is [New] for the text of an app.yaml.
func FromYAML(t T, yaml string, actions handler.Actions, options ...handler.Option) *App {
	t.Helper()
	return start(t, "app.yaml", []byte(yaml), actions, options)
}

func start(t T, file string, source []byte, actions handler.Actions, options []handler.Option) *App {
	t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	a := &App{t: t, ctx: ctx}
	spec, err := appfile.Parse(file, source)
	a.check(err)
	a.node, err = virtual.Open(virtual.Config{
		Start: time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMilli(), Linked: actions.Program(options...), Logger: newLogger(t),
	})
	a.check(err)
	t.Cleanup(func() {
		cancel()
		a.wait.Wait()
		a.check(a.node.Close())
	})
	a.check(a.node.Deploy(ctx, engine.Deployment{App: spec}))
	return a
}

func (a *App) check(err error) {
	if err != nil {
		a.t.Helper()
		a.t.Fatalf("%v", err)
	}
}

// Append adds an event to a topic.
func (a *App) Append(topic, key string, payload handler.Value) {
	a.t.Helper()
	a.AppendEvents(topic, Event{Key: key, Payload: payload})
}

// AppendEvents adds events to a topic in one batch, at the present time. Their own times are not used.
func (a *App) AppendEvents(topic string, events ...Event) {
	a.t.Helper()
	for _, e := range events {
		a.check(a.node.Add(a.ctx, topic, &wire.Event{Key: e.Key, Payload: e.Payload, Headers: wire.MakeHeaders(e.Headers), Expired: e.Expired}))
	}
	a.settle()
}

// Now returns the clock.
func (a *App) Now() time.Time { return utc(a.node.Now()) }

func utc(millis int64) time.Time { return time.UnixMilli(millis).UTC() }

// Advance moves the clock on, by whole milliseconds. Timers, time-outs, ttl and retries that fall due on the
// way, or at its end, run in order, each at its own time.
func (a *App) Advance(d time.Duration) {
	a.t.Helper()
	a.AdvanceTo(a.Now().Add(d))
}

// AdvanceTo is Advance up to a time.
func (a *App) AdvanceTo(t time.Time) {
	a.t.Helper()
	a.check(a.node.Advance(a.ctx, a.future(t)))
	a.settle()
}

func (a *App) future(t time.Time) int64 {
	a.t.Helper()
	if t.Before(a.Now()) {
		a.t.Fatalf("the clock cannot go back from %s to %s", a.Now(), t.UTC())
	}
	return t.UnixMilli()
}

// Restart stops the app, and starts it again from what it had stored once an outage has passed. Init hooks
// run again, timers that fell due meanwhile fire late, and calls that await a reply go on waiting.
func (a *App) Restart(outage time.Duration) {
	a.t.Helper()
	back := a.future(a.Now().Add(outage))
	a.check(a.node.Close())
	a.wait.Wait()
	a.check(a.node.Jump(a.ctx, back))
	a.check(a.node.Restart(nil))
	for _, c := range a.calls {
		a.submit(c)
	}
	a.settle()
}

// newLogger leaves out the wall clock's time, which would mislead beside the virtual one.
func newLogger(t T) *slog.Logger {
	return slog.New(slog.NewTextHandler(logWriter{t}, &slog.HandlerOptions{ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey && len(groups) == 0 {
			return slog.Attr{}
		}
		return a
	}}))
}

type logWriter struct{ t T }

func (w logWriter) Write(line []byte) (int, error) {
	w.t.Logf("%s", strings.TrimSuffix(string(line), "\n"))
	return len(line), nil
}
