// Package virtual runs one app on the real engine, in memory and on a clock that moves only when told to.
// The test kit and the simulate command are built on it.
package virtual

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// Config describes a node. All of it is optional.
type Config struct {
	Start  int64         // the clock at first, in Unix milliseconds
	Linked *turn.Program // actions that run in this process
	Dir    string        // a real directory, which plugins are run from
	FS     vfs.FS        // a new one in memory if nil
	Shards uint32
	Logger *slog.Logger
	Output io.Writer // takes what plugins print
}

// Node is an engine with its clock and its app. Its own methods are for one goroutine.
type Node struct {
	*engine.Engine
	App *app.App

	config  engine.Config
	clock   atomic.Int64
	topic   string // of pending
	pending []byte // events of the present millisecond
}

// pendingBytes is the size from which pending events are appended without waiting for more.
const pendingBytes = 1 << 20

// Open starts a node with no app.
func Open(c Config) (_ *Node, err error) {
	n := new(Node)
	n.clock.Store(c.Start)
	n.config = engine.Config{
		Dir: cmp.Or(c.Dir, "/data"), FS: cmp.Or[vfs.FS](c.FS, vfs.NewMem()), Clock: n.clock.Load, Linked: c.Linked, Shards: c.Shards,
		Logger: cmp.Or(c.Logger, slog.New(slog.DiscardHandler)), Output: c.Output,
	}
	n.Engine, err = engine.Open(n.config)
	return n, err
}

// Restart stops the engine and starts another, on files or, if that is nil, on what the first one left.
func (n *Node) Restart(files vfs.FS) error {
	if err := n.Close(); err != nil {
		return err
	}
	n.config.FS = cmp.Or(files, n.config.FS)
	e, err := engine.Open(n.config)
	if err == nil {
		n.Engine = e
	}
	return err
}

// Deploy switches to a version of the app. Its topics keep every event, so that all can be read at the end.
func (n *Node) Deploy(ctx context.Context, d engine.Deployment) error {
	for _, topic := range d.App.Topics {
		topic.RetentionAge, topic.RetentionBytes = 0, 0
	}
	deployed, err := n.Engine.Deploy(ctx, d)
	if err == nil {
		n.App = deployed
	}
	return err
}

// Now returns the clock.
func (n *Node) Now() int64 { return n.clock.Load() }

// Add logs an event at the present time. It joins a batch, so a refusal may come from a later call.
func (n *Node) Add(ctx context.Context, topic string, e *wire.Event) (err error) {
	if topic != n.topic || len(n.pending) > pendingBytes {
		err = n.Flush(ctx)
	}
	n.topic, n.pending = topic, wire.AppendEvent(n.pending, e)
	return err
}

// Flush appends the events that Add has gathered.
func (n *Node) Flush(ctx context.Context) error {
	if n.pending == nil {
		return nil
	}
	_, err := n.Append(ctx, n.App.Name, n.topic, "", n.pending)
	n.pending = nil
	return err
}

// Settle returns once the app has done all that it can without the clock moving.
func (n *Node) Settle(ctx context.Context) (*engine.Status, error) {
	if err := n.Flush(ctx); err != nil {
		return nil, err
	}
	return n.Engine.Settle(ctx, n.App.Name)
}

// Jump moves the clock without waiting for the app, which then has a backlog, as after an outage.
func (n *Node) Jump(ctx context.Context, to int64) error {
	if to <= n.Now() {
		return nil
	}
	err := n.Flush(ctx)
	n.clock.Store(to)
	return err
}

// Advance moves the clock, and stops at each timer and each retry on the way until the app has settled.
func (n *Node) Advance(ctx context.Context, to int64) error {
	for {
		status, err := n.Settle(ctx)
		if err != nil || to <= n.Now() {
			return err
		}
		next := status.NextTimer
		if slices.ContainsFunc(status.Blocked, n.mayRecover) {
			next = min(next, status.NextRetry)
		}
		if n.clock.Store(min(max(next, n.Now()+1), to)); next > to && status.NextRetry > to {
			return nil
		}
	}
}

// patientAttempts is how many attempts in a row get stops of their own, which takes 45 virtual minutes.
// After that a grain is retried only where the clock stops anyway, or a year would take a million turns.
const patientAttempts = 100

func (n *Node) mayRecover(b grain.Blocked) bool {
	action, err := n.App.Action(b.Table, b.Action)
	return b.Attempts < patientAttempts || err == nil && action.MaxAttempts > 0
}

// Events returns all that a topic holds.
func (n *Node) Events(ctx context.Context, topic string) (events []engine.LoggedEvent, _ error) {
	err := n.Read(ctx, n.App.Name, topic, engine.Start{}, false, func(page engine.EventPage) error {
		events = append(events, page.Events...)
		return nil
	})
	return events, err
}

// Dead returns all the dead letters, oldest first.
func (n *Node) Dead(ctx context.Context) (letters []engine.DeadLetter, _ error) {
	for from := ""; ; {
		page, err := n.DeadLetters(ctx, n.App.Name, from, 0)
		if letters, from = append(letters, page.Letters...), page.Next; err != nil || from == "" {
			return letters, err
		}
	}
}
