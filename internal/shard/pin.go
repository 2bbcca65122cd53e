package shard

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/notify"
)

// ErrChanged means that a command committed between Freeze and Thaw.
var ErrChanged = errors.New("the shard changed while it was to be frozen")

// freezer holds commands back while any Pin wants it to. Barriers pass, so reads go on.
type freezer struct {
	gate sync.RWMutex // shared by commands as they enter Raft

	mu   sync.Mutex
	pins int
}

func (f *freezer) freeze() (thaw func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pins++; f.pins == 1 {
		f.gate.Lock()
	}
	return sync.OnceFunc(func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.pins--; f.pins == 0 {
			f.gate.Unlock()
		}
	})
}

// Pin is a view of a shard's state. If the pins of several shards were all made before any was thawed, and
// every Thaw succeeded, there was a moment at which they all were the committed state.
type Pin struct {
	node     *node
	lead     *leadership
	thaw     func()
	unmoved  func() bool
	ctx      context.Context
	readers  sync.RWMutex
	snapshot *pebble.Snapshot
}

// Freeze holds back the leader's proposals and pins all that has committed. They go on at Thaw, and at the
// latest after the given time. The pin lasts until ctx ends or the shard closes.
func (s *Shard[R]) Freeze(ctx context.Context, most time.Duration) (*Pin, error) {
	n := s.node.Load()
	p := &Pin{node: n, lead: n.leadership()}
	if p.lead == nil {
		return nil, ErrNotLeader
	}
	if !s.pins.TryRLock() {
		return nil, ErrClosed
	}
	var unpin context.CancelFunc
	p.ctx, unpin = notify.Both(ctx, s.ctx)
	p.thaw = n.freezer.freeze()
	time.AfterFunc(most, p.thaw)
	if _, err := n.propose(p.ctx, nil); err != nil { // it follows the commands that were under way
		p.thaw()
		unpin()
		s.pins.RUnlock()
		return nil, err
	}
	commands := s.fsm.commands.Load()
	p.unmoved = func() bool { return s.fsm.commands.Load() == commands }
	p.snapshot = s.db.NewSnapshot()
	context.AfterFunc(p.ctx, func() {
		p.thaw()
		unpin()
		p.readers.Lock()
		defer p.readers.Unlock()
		_ = p.snapshot.Close() // it cannot fail
		s.pins.RUnlock()
	})
	return p, nil
}

// Thaw lets proposals go on. It succeeds only if the pin was still the committed state when it was called.
func (p *Pin) Thaw(ctx context.Context) error {
	defer p.thaw()
	switch _, err := p.node.propose(ctx, nil); {
	case err != nil:
		return err
	case p.lead.ctx.Err() != nil:
		return ErrNotLeader
	case !p.unmoved():
		return ErrChanged
	}
	return nil
}

// Read gives read the pinned state, under a context that ends with the pin. Close waits for read.
func (p *Pin) Read(ctx context.Context, read func(context.Context, pebble.Reader) error) error {
	p.readers.RLock()
	defer p.readers.RUnlock()
	if p.ctx.Err() != nil {
		return ErrClosed
	}
	ctx, cancel := notify.Both(ctx, p.ctx)
	defer cancel()
	return read(ctx, p.snapshot)
}

// MachineKeys returns the bounds of the keys that are a Machine's own.
func MachineKeys() *pebble.IterOptions { return &pebble.IterOptions{LowerBound: []byte{1}} }
