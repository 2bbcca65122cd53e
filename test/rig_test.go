package test

import (
	"cmp"
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
)

// rig is an engine with one app, on a clock that only the test moves.
type rig struct {
	*engine.Engine
	t      *testing.T
	ctx    context.Context
	config engine.Config
	clock  atomic.Int64
}

// dawn is the time at which a rig starts.
var dawn = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func newRig(t *testing.T, definition string, actions handler.Actions, config engine.Config) *rig {
	t.Helper()
	r := &rig{t: t, ctx: testbed.Context(t), config: config}
	r.clock.Store(dawn.UnixMilli())
	r.config.FS, r.config.Dir = cmp.Or[vfs.FS](config.FS, vfs.NewMem()), cmp.Or(config.Dir, "data")
	r.config.Logger, r.config.Linked, r.config.Clock = quiet, actions.Program(), r.clock.Load
	if *nodes > 1 {
		r.config.Shards = 3
	}
	r.open()
	t.Cleanup(func() { check(t, r.Close()) })
	check(t, r.deploy(definition))
	return r
}

func (r *rig) open() {
	r.t.Helper()
	var err error
	r.Engine, err = engine.Open(r.config)
	check(r.t, err)
}

// outage stops the engine for a time.
func (r *rig) outage(d time.Duration) {
	r.t.Helper()
	check(r.t, r.Close())
	r.clock.Add(d.Milliseconds())
	r.open()
}

func (r *rig) deploy(definition string, drop ...string) error {
	a, err := appfile.Parse("app.yaml", appFile(definition))
	if err == nil {
		_, err = r.Deploy(r.ctx, engine.Deployment{App: a, Drop: drop})
	}
	return err
}

// pass moves the clock, and lets all happen that is due.
func (r *rig) pass(d time.Duration) *engine.Status {
	r.t.Helper()
	r.clock.Add(d.Milliseconds())
	status, err := r.Settle(r.ctx, appName)
	check(r.t, err)
	return status
}

func pack(key string, payloads ...handler.Value) (packed []byte) {
	for _, payload := range payloads {
		packed = wire.AppendEvent(packed, &wire.Event{Key: key, Payload: payload})
	}
	return packed
}

func (r *rig) append(topic, key string, payloads ...handler.Value) {
	r.t.Helper()
	r.appendPacked(topic, pack(key, payloads...))
}

func (r *rig) appendPacked(topic string, packed []byte) {
	r.t.Helper()
	_, err := r.Append(r.ctx, appName, topic, "", packed)
	check(r.t, err)
}

func (r *rig) invoke(table, key, action string, payload handler.Value) handler.Value {
	r.t.Helper()
	reply, err := r.Invoke(r.ctx, engine.Call{App: appName, Table: table, Key: key, Action: action, Payload: payload})
	check(r.t, err)
	return reply
}

func (r *rig) write(table string, writes ...engine.Write) {
	r.t.Helper()
	check(r.t, r.Write(r.ctx, appName, table, "", writes))
}

// pages reads all that a paged read gives. A grain that does not exist has nothing.
func (r *rig) pages(read func(engine.Range) (engine.EntryPage, error)) (all []engine.Entry) {
	r.t.Helper()
	for from := ""; ; {
		page, err := read(engine.Range{From: from})
		if fault.ClassOf(err) != fault.NotFound {
			check(r.t, err)
		}
		if all, from = append(all, page.Entries...), page.Next; from == "" {
			return all
		}
	}
}

func (r *rig) scan(table string) []engine.Entry {
	r.t.Helper()
	return r.pages(func(keys engine.Range) (engine.EntryPage, error) { return r.Scan(r.ctx, appName, table, keys, 0) })
}

func (r *rig) keys(table string) string {
	r.t.Helper()
	return show(r.scan(table), func(e engine.Entry) string { return e.Key })
}

func (r *rig) entries(table, key, name string) []engine.Entry {
	r.t.Helper()
	return r.pages(func(keys engine.Range) (engine.EntryPage, error) {
		return r.MapRange(r.ctx, engine.GrainRef{App: appName, Table: table, Key: key}, name, keys, 0)
	})
}

func (r *rig) items(table, key, list string) (all []handler.Value) {
	r.t.Helper()
	for {
		page, err := r.ListRange(r.ctx, engine.GrainRef{App: appName, Table: table, Key: key}, list, len(all), 0)
		if fault.ClassOf(err) != fault.NotFound {
			check(r.t, err)
		}
		if all = append(all, page.Items...); len(all) >= page.Len {
			return all
		}
	}
}

func (r *rig) log(table, key string) string {
	r.t.Helper()
	return show(r.items(table, key, "log"), plain)
}

func (r *rig) events(topic string) (all []engine.LoggedEvent) {
	r.t.Helper()
	check(r.t, r.Read(r.ctx, appName, topic, engine.Start{}, false, func(page engine.EventPage) error {
		all = append(all, page.Events...)
		return nil
	}))
	return all
}

func (r *rig) payloads(topic string) string {
	r.t.Helper()
	return show(r.events(topic), func(e engine.LoggedEvent) string { return plain(e.Payload) })
}

// drain moves the clock on until no grain is blocked. Each must succeed at its second attempt.
func (r *rig) drain() *engine.Status {
	r.t.Helper()
	status := r.pass(0)
	for ; status.BlockedCount > 0; status = r.pass(20 * time.Millisecond) {
		equal(r.t, "the attempts that failed with "+status.Blocked[0].Error, status.Blocked[0].Attempts, 1)
	}
	return status
}
