package engine

import (
	"context"
	"errors"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

// peers links a dispatcher to those of its app on the other shards.
type peers struct {
	engine *Engine
	app    *app.App
}

func (p peers) Pull(ctx context.Context, shard uint32, q grain.Pull) (grain.Pulled, error) {
	return p.engine.ops.pull(ctx, target{shard, p.app.ID, p.app.Version}, q)
}

func (p peers) Page(ctx context.Context, shard uint32, q wire.Read) ([]byte, error) {
	return p.engine.ops.page(ctx, target{shard, p.app.ID, p.app.Version}, q)
}

func (l *leader) pull(ctx context.Context, to target, q grain.Pull) (grain.Pulled, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (grain.Pulled, error) { return d.Serve(ctx, q) })
}

func (l *leader) page(ctx context.Context, to target, q wire.Read) ([]byte, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) ([]byte, error) {
		if err := l.confirm(ctx); err != nil {
			return nil, err
		}
		for _, spec := range d.App.Tables {
			if spec.ID == q.Table {
				pager := table.NewPager(l.DB())
				page, err := pager.AppendPage(nil, new(table.Of(spec).View()), q)
				return page, errors.Join(err, pager.Close())
			}
		}
		return nil, fault.ErrStale
	})
}
