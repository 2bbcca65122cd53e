package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// A request has two halves. The node that takes it checks it against its copy of the app, and splits it by
// shard. Each shard's leader, which may be that same node, then does its part: an op.

// target names a shard, and the version of the app that a request was checked against.
type target struct {
	Shard, App uint32
	Version    uint64
}

func (e *Engine) shards() uint32 { return uint32(len(e.node.Catalog().Shards)) }

// home returns the target that owns a canonical key.
func (e *Engine) home(a *app.App, key string) target {
	return target{keyhash.Shard(key, e.shards()), a.ID, a.Version}
}

type addressed[Q any] struct {
	To      target
	Request Q
}

// op runs on a shard's leader, and again on the next if that one fails, so it must be safe to repeat.
type op[Q, A any] func(context.Context, target, Q) (A, error)

type none = struct{}

func define[Q, A any](e *Engine, name string, serve func(*leader, context.Context, target, Q) (A, error)) op[Q, A] {
	method := peer.NewMethod(e.node.Mesh, name, func(ctx context.Context, q addressed[Q]) (answer A, _ error) {
		err := e.onLeader(ctx, q.To, func(ctx context.Context, l *leader) (err error) {
			answer, err = serve(l, ctx, q.To, q.Request)
			return err
		})
		return answer, err
	})
	return func(ctx context.Context, to target, q Q) (answer A, _ error) {
		err := e.node.Route(ctx, to.Shard, func(leader shard.NodeID) (err error) {
			answer, err = method.Call(ctx, leader, addressed[Q]{to, q})
			return err
		})
		return answer, err
	}
}

// onLeader runs f if this node leads the shard, under a context that ends with the leadership.
func (e *Engine) onLeader(ctx context.Context, to target, f func(context.Context, *leader) error) error {
	e.mu.Lock()
	l := e.leaders[to.Shard]
	if l != nil {
		l.users.Add(1)
	}
	e.mu.Unlock()
	if l == nil {
		return fault.ErrMoved
	}
	defer l.users.Done()
	if l.stale(to) {
		return fault.ErrStale
	}
	ctx, cancel := notify.Both(ctx, l.life)
	defer cancel()
	err := f(ctx, l)
	if err != nil && pebble.IsCorruptionError(err) { // Pebble itself tells only of damaged tables
		e.config.Logger.Error("a file is damaged", "dir", e.config.Dir, "shard", shard.Label(to.Shard), "error", err)
		return fmt.Errorf("a file of shard %d is damaged: %w", to.Shard, err)
	}
	if errors.Is(err, context.Canceled) && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// withApp runs f on the current version of an app, and again on the next if a deploy comes between.
func withApp[T any](ctx context.Context, e *Engine, name string, f func(*app.App) (T, error)) (result T, err error) {
	state, synced := e.node.Catalog(), false
	if !e.node.Synced() {
		if state, err = e.node.Sync(ctx); err != nil {
			return result, err
		}
	}
	for {
		entry := state.App(name)
		if entry == nil {
			err = noSuchApp(state, name)
		} else {
			result, err = f(entry.App)
		}
		switch {
		case errors.Is(err, fault.ErrStale):
			if err := e.pause(ctx, 20*time.Millisecond); err != nil {
				return result, err
			}
			state = e.node.Catalog()
		case err == nil || synced || fault.ClassOf(err) != fault.NotFound:
			return result, err
		default: // this node may be behind
			now, syncErr := e.node.Sync(ctx)
			if syncErr != nil {
				return result, syncErr
			}
			if now.Revision == state.Revision {
				return result, err
			}
			state, synced = now, true
		}
	}
}

// pause waits for a change on this node, or for a time.
func (e *Engine) pause(ctx context.Context, most time.Duration) error {
	select {
	case <-e.changed.Next():
	case <-time.After(most):
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-e.life.Done():
		return errClosed
	}
	return nil
}

func noSuchApp(s *catalog.State, name string) error {
	var names []string
	for _, entry := range s.Apps {
		names = append(names, entry.App.Name)
	}
	if names == nil {
		return fault.NotFound.Errorf("there is no app %q: none has been deployed", name)
	}
	return fault.NotFound.Errorf("there is no app %q; the server has %q", name, names)
}

// everyShard runs f for all shards at once. The first error ends the others.
func everyShard[A any](ctx context.Context, e *Engine, a *app.App, f func(context.Context, target) (A, error)) ([]A, error) {
	answers := make([]A, e.shards())
	if len(answers) == 1 {
		answer, err := f(ctx, target{0, a.ID, a.Version})
		return append(answers[:0], answer), err
	}
	asking, ctx := errgroup.WithContext(ctx)
	for i := range answers {
		asking.Go(func() (err error) {
			answers[i], err = f(ctx, target{uint32(i), a.ID, a.Version})
			return err
		})
	}
	return answers, asking.Wait()
}

// onAll is everyShard for one request.
func (o op[Q, A]) onAll(ctx context.Context, e *Engine, a *app.App, q Q) ([]A, error) {
	return everyShard(ctx, e, a, func(ctx context.Context, to target) (A, error) { return o(ctx, to, q) })
}
