package engine

import (
	"context"
	"errors"
	"sync"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/table"
)

// Change is the state of a grain after a commit.
type Change struct {
	Key     string
	Value   value.Value
	Deleted bool
}

// ChangePage is some changes in order. A watch begins with a listing of every grain, and lists them again
// if it has fallen too far behind or a shard has changed leaders. A grain that a listing lacks is gone.
type ChangePage struct {
	ListingStarts, ListingEnds bool
	Changes                    []Change
}

var errGap = errors.New("the watch may have missed a change")

// Watch sends the committed changes of a table, or of one grain, until ctx ends.
func (e *Engine) Watch(ctx context.Context, appName, tableName string, key *string, send func(ChangePage) error) error {
	ctx, cancel := notify.Both(ctx, e.life)
	defer cancel()
	w := &watch{engine: e, app: appName, table: tableName, send: send}
	_, err := withApp(ctx, e, appName, func(a *app.App) (none, error) {
		spec, err := a.Table(tableName)
		if w.shards = make([]uint32, e.shards()); key != nil {
			w.Key = new(string)
			spec, *w.Key, err = locate(a, tableName, *key)
			w.shards = []uint32{e.home(a, *w.Key).Shard}
		} else {
			for i := range w.shards {
				w.shards[i] = uint32(i)
			}
		}
		if err == nil {
			w.Table = table.Of(spec)
		}
		return none{}, err
	})
	for err == nil || errors.Is(err, errGap) {
		err = w.run(ctx)
	}
	return err
}

type watch struct {
	watchPart
	engine     *Engine
	app, table string
	shards     []uint32
	send       func(ChangePage) error
}

// run makes one listing of the shards' listings, and then passes on their changes until there is a gap.
func (w *watch) run(ctx context.Context) error {
	var streams sync.WaitGroup
	defer streams.Wait()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	pages, listed := make(chan ChangePage), make(chan none)
	for _, shard := range w.shards {
		streams.Go(func() { cancel(w.stream(ctx, shard, pages, listed)) })
	}
	stillThere := func(a *app.App) bool { now, _ := a.Table(w.table); return now != nil && now.ID == w.Table.ID }
	for first, listing := true, len(w.shards); ; first = false {
		page, err := await(ctx, w.engine, w.app, pages, stillThere)
		if err != nil {
			return err
		}
		if page.ListingStarts = first; page.ListingEnds {
			if listing--; listing == 0 {
				close(listed)
			}
			page.ListingEnds = listing == 0
		}
		if err := w.send(page); err != nil {
			return err
		}
	}
}

func (w *watch) stream(ctx context.Context, id uint32, pages chan<- ChangePage, listed <-chan none) error {
	begun := false
	return w.engine.node.Route(ctx, id, func(leader shard.NodeID) error {
		if begun {
			return errGap
		}
		return w.engine.ops.watch.Call(ctx, leader, addressed[watchPart]{target{Shard: id}, w.watchPart}, func(ctx context.Context, page ChangePage) error {
			begun = true
			if err := peer.Into(pages)(ctx, page); err != nil || !page.ListingEnds {
				return err
			}
			select {
			case <-listed:
				return nil
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		})
	})
}
