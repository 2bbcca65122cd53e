package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/upgrade"
)

// leader is this node's spell as the leader of a shard. It runs a dispatcher for each app.
type leader struct {
	*cluster.Replica
	engine  *Engine
	life    context.Context
	users   sync.WaitGroup // keep the replica open
	watches watches

	mu   sync.Mutex
	runs map[uint32]run // by app
}

// run is what a leader has of an app: a dispatcher, why it has none, or neither while it switches.
type run struct {
	dispatcher *grain.Dispatcher
	problem    error
	version    uint64
}

func (e *Engine) lead(life context.Context, r *cluster.Replica) {
	l := &leader{Replica: r, engine: e, life: life, runs: map[uint32]run{}}
	r.Ledger.Observe(l.watches.observe)
	e.mu.Lock()
	e.leaders[r.ID] = l
	e.mu.Unlock()

	tended := map[uint32]bool{}
	tend := func(id uint32) {
		if !tended[id] && e.node.Synced() {
			tended[id] = true
			l.users.Go(func() { l.tend(id) })
		}
	}
	_ = e.changed.Await(life, func() bool { // until the leadership ends
		for _, entry := range e.node.Catalog().Apps {
			tend(entry.App.ID)
		}
		for _, gate := range r.Ledger.Gates() {
			if gate.Version > 0 {
				tend(gate.App)
			}
		}
		return false
	})
	e.mu.Lock()
	delete(e.leaders, r.ID)
	e.mu.Unlock()
	l.users.Wait()
}

// tend keeps the shard's part of an app as the catalogue says, until the app has been removed.
func (l *leader) tend(id uint32) {
	e, backOff := l.engine, time.Duration(0)
	for l.life.Err() == nil {
		state, gate := e.node.Catalog(), l.Ledger.Gate(id)
		entry, err := state.AppByID(id), error(nil)
		switch {
		case gate.Revision > state.Revision: // an earlier leader knew more
			_ = e.changed.Await(l.life, func() bool { return e.node.Catalog() != state })
		case entry == nil && gate.Version == 0:
			return
		case entry == nil:
			err = l.moveGate(gate, &catalog.Entry{App: &app.App{}, Revision: state.Revision}, id)
		case entry.Revision > gate.Revision:
			err = l.moveGate(gate, entry, id)
		case entry.Paused:
			_ = e.changed.Await(l.life, func() bool { return l.outdated(entry) })
		default:
			err = l.dispatch(entry)
		}
		if err == nil || l.life.Err() != nil {
			continue
		}
		if backOff = min(2*backOff+10*time.Millisecond, 5*time.Second); passing(err) {
			backOff = 10 * time.Millisecond
		} else if entry != nil {
			e.config.Logger.Error("app is not running", "app", entry.App.Name, "shard", shard.Label(l.ID), "error", err)
			l.setRun(id, run{problem: err, version: entry.App.Version})
		}
		select {
		case <-time.After(backOff):
		case <-l.life.Done():
		}
	}
}

// passing reports whether an error only means that another leader, or another version, has come.
func passing(err error) bool {
	return errors.Is(err, shard.ErrNotLeader) || errors.Is(err, shard.ErrUnknown) || errors.Is(err, ledger.ErrFenced) ||
		errors.Is(err, fault.ErrMoved) || errors.Is(err, fault.ErrStale)
}

func (l *leader) outdated(entry *catalog.Entry) bool {
	now := l.engine.node.Catalog().AppByID(entry.App.ID)
	return now == nil || now.Revision != entry.Revision
}

func (l *leader) moveGate(from ledger.Gate, to *catalog.Entry, id uint32) error {
	gate := ledger.Gate{App: id, Revision: to.Revision, Version: to.App.Version, Paused: to.Paused, IDs: upgrade.IDs(to.App)}
	var b pebble.Batch
	err := upgrade.Switch(&b, l.DB(), l.Ledger, from.IDs, to.App)
	if err == nil {
		_, err = l.commit(l.life, gate.Command(l.engine.now(), &b))
	}
	l.engine.changed.Fire()
	return err
}

// commit returns a refusal as an error.
func (l *leader) commit(ctx context.Context, command []byte) (*ledger.Result, error) {
	res, err := l.Propose(ctx, command)
	if err != nil {
		return nil, cluster.Moved(ctx, err)
	}
	return res, res.Err
}

// confirm returns once the shard's database holds all that any node has acknowledged.
func (l *leader) confirm(ctx context.Context) error { return cluster.Moved(ctx, l.Barrier(ctx)) }

// dispatch runs one tenure, which ends with the entry or the leadership.
func (l *leader) dispatch(entry *catalog.Entry) error {
	e, a := l.engine, entry.App
	p, release := e.hold(entry.Stamp, a)
	defer release()
	defer l.setRun(a.ID, run{})
	config := grain.Config{
		App: a, Shard: l.Shard, Ledger: l.Ledger, Home: l.ID, Shards: e.shards(), Peers: peers{e, a},
		Clock: e.now, Virtual: e.config.Clock != nil, Metrics: &e.metersOf(a.ID).Metrics, Logger: e.config.Logger, Tuning: e.config.Tuning,
		DiskFull: e.turnsWait,
	}
	var shown error
	if e.changed.Await(l.life, func() bool {
		var problem error
		if config.Links, problem = p.state(); problem != nil && !errors.Is(problem, shown) {
			shown = problem
			l.setRun(a.ID, run{problem: problem, version: a.Version})
		}
		return config.Links != nil || l.outdated(entry)
	}) != nil || l.outdated(entry) {
		return nil
	}
	d, err := grain.Start(l.life, config)
	if err != nil {
		return err
	}
	l.setRun(a.ID, run{dispatcher: d, version: a.Version})
	for changed := e.changed.Next(); !l.outdated(entry) && l.life.Err() == nil; changed = e.changed.Next() {
		select {
		case <-changed:
		case <-l.life.Done():
		case <-d.Done():
			return d.Err()
		}
	}
	l.setRun(a.ID, run{})
	d.Stop()
	return d.Err()
}

func (l *leader) setRun(app uint32, r run) {
	l.mu.Lock()
	l.runs[app] = r
	l.mu.Unlock()
	l.engine.changed.Fire()
}

// withDispatcher runs f on the dispatcher of the target's version, and again on the next if that one stops first.
func withDispatcher[T any](ctx context.Context, l *leader, to target, f func(*grain.Dispatcher) (T, error)) (none T, _ error) {
	for class := fault.Failed; ; {
		changed := l.engine.changed.Next()
		l.mu.Lock()
		r := l.runs[to.App]
		l.mu.Unlock()
		switch {
		case l.stale(to):
			return none, fault.ErrStale
		case r.version != to.Version:
		case r.problem != nil:
			return none, class.Errorf("the app is not running: %w", r.problem)
		default:
			if result, err := f(r.dispatcher); !errors.Is(err, grain.ErrStopped) {
				return result, err
			}
			class = fault.Unavailable // f may have taken effect
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
	}
}

// stale reports whether the shard has gone on to a later version of the app, or removed it.
func (l *leader) stale(to target) bool {
	gate := l.Ledger.Gate(to.App)
	return gate.Version > to.Version || gate.Version == 0 && gate.Revision > 0
}
