package engine

import (
	"context"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/table"
)

// SetAside makes a dead letter of the message that blocks a grain.
func (e *Engine) SetAside(ctx context.Context, ref GrainRef) error {
	return e.onGrain(ctx, ref, e.ops.setAside)
}

func (l *leader) setAside(ctx context.Context, to target, q grainRead) (none, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (none, error) { return none{}, d.SetAside(ctx, q.Table.ID, q.Key) })
}

// RetryNow cuts a grain's back-off short, if it is blocked.
func (e *Engine) RetryNow(ctx context.Context, ref GrainRef) error {
	return e.onGrain(ctx, ref, e.ops.retryNow)
}

func (l *leader) retryNow(ctx context.Context, to target, q grainRead) (none, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (none, error) { return none{}, d.RetryNow(ctx, q.Table.ID, q.Key) })
}

func (e *Engine) onGrain(ctx context.Context, ref GrainRef, do op[grainRead, none]) error {
	_, err := withApp(ctx, e, ref.App, func(a *app.App) (none, error) {
		spec, key, err := locate(a, ref.Table, ref.Key)
		if err != nil {
			return none{}, err
		}
		return do(ctx, e.home(a, key), grainRead{Table: table.Of(spec), Key: key})
	})
	return err
}
