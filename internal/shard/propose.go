package shard

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/raft"
)

// Propose commits a command and returns its result once it is applied here. The
// command must not be empty, nor be changed afterwards. After an error that is
// ErrUnknown the command may still commit; after any other it will not.
func (s *Shard[R]) Propose(ctx context.Context, command []byte) (result R, err error) {
	if len(command) == 0 {
		return result, errors.New("empty command")
	}
	response, err := s.node.Load().propose(ctx, command)
	result, _ = response.(R)
	return result, err
}

func (n *node) propose(ctx context.Context, command []byte) (any, error) {
	var future raft.ApplyFuture
	err := n.await(ctx, func() error {
		if command != nil {
			n.freezer.gate.RLock()
		}
		n.gate.RLock()
		future = n.raft.Apply(command, 0)
		n.gate.RUnlock()
		if command != nil {
			n.freezer.gate.RUnlock()
		}
		return future.Error()
	})
	if err != nil {
		return nil, err
	}
	return future.Response(), nil
}

// await runs a call into Raft and translates its error. The call gets its own
// goroutine, as Raft's futures heed no context and some outlive a shutdown.
func (n *node) await(ctx context.Context, call func() error) error {
	if err := context.Cause(n.ctx); err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() { done <- call() }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	case <-n.ctx.Done():
		err = raft.ErrRaftShutdown
	}
	switch {
	case err == nil:
		return nil
	case errors.Is(err, raft.ErrNotLeader):
		return ErrNotLeader
	case errors.Is(context.Cause(n.ctx), ErrClosed):
		err = ErrClosed
	}
	return fmt.Errorf("%w: %w", ErrUnknown, err)
}

// Lead waits until this node leads and has applied all that committed earlier.
// The context that it returns ends when that leadership does.
func (s *Shard[R]) Lead(ctx context.Context) (context.Context, error) {
	for {
		changed := s.changed.Next()
		var ready <-chan struct{}
		lead := s.node.Load().leadership()
		if lead != nil {
			ready = lead.ready
		}
		select {
		case <-ready:
			return lead.ctx, nil
		case <-changed:
		case <-s.ctx.Done():
			return nil, ErrClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// Barrier returns once DB holds every command that was acknowledged, on any
// node, before the call. A read after it is linearizable. Only the leader can
// do it; a sole voter does it for free, and otherwise concurrent calls share one
// trip through the log. Raft's cheaper VerifyLeader would also count replies
// from non-voters, and replies to heartbeats sent before the call.
func (s *Shard[R]) Barrier(ctx context.Context) error {
	n := s.node.Load()
	if lead := n.leadership(); lead != nil && n.soleVoter() {
		select {
		case <-lead.ready:
			if lead.ctx.Err() == nil {
				return nil
			}
		default:
		}
	}
	done := make(chan error, 1)
	select {
	case s.reads <- done:
	case <-s.ctx.Done():
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// batchReads commits one barrier for all the calls that waited for the last.
func (s *Shard[R]) batchReads() {
	for {
		var waiting []chan error
		select {
		case done := <-s.reads:
			waiting = append(waiting, done)
		case <-s.ctx.Done():
			return
		}
		for more := true; more; {
			select {
			case done := <-s.reads:
				waiting = append(waiting, done)
			default:
				more = false
			}
		}
		// A barrier changes nothing, so no outcome is unknown.
		_, err := s.node.Load().propose(context.Background(), nil)
		if errors.Is(err, ErrClosed) {
			err = ErrClosed
		} else if err != nil {
			err = ErrNotLeader
		}
		for _, done := range waiting {
			done <- err
		}
	}
}
