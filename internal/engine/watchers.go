package engine

import (
	"context"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/batchrepr"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/table"
)

// watcherBytes is how far a watcher may fall behind before its changes are dropped for a listing.
const watcherBytes = 16 << 20

type watcher struct {
	table   table.Table
	key     *string
	signal  chan struct{}
	changes []Change
	bytes   int
	behind  bool
}

// watches takes the changes to grains from the epochs as they commit. Every write changes a grain's head.
type watches struct {
	mu      sync.Mutex
	byTable map[uint32][]*watcher
}

func (ws *watches) observe(_ uint64, writes []byte) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if len(ws.byTable) == 0 {
		return
	}
	for r := batchrepr.Read(writes); ; {
		kind, stored, head, ok, _ := r.Next() // Pebble has just applied these bytes
		if !ok {
			return
		}
		if keys.Space(stored[0]) != keys.Grains || kind == pebble.InternalKeyKindRangeDelete {
			continue
		}
		if watchers := ws.byTable[keys.ID(stored)]; len(watchers) > 0 {
			if key, name := watchers[0].table.SplitKey(stored); len(name) == 0 {
				h := cell.ParseHead(string(head))
				for _, w := range watchers {
					w.add(Change{Key: key, Value: h.Value, Deleted: !h.Exists()})
				}
			}
		}
	}
}

func (w *watcher) add(c Change) {
	if w.behind || w.key != nil && *w.key != c.Key {
		return
	}
	w.changes = append(w.changes, c)
	if w.bytes += 64 + len(c.Key) + value.Size(c.Value); w.bytes > watcherBytes {
		w.changes, w.behind = nil, true
	}
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

func (ws *watches) join(w *watcher) (leave func()) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byTable == nil {
		ws.byTable = map[uint32][]*watcher{}
	}
	id := w.table.ID
	ws.byTable[id] = append(ws.byTable[id], w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.byTable[id] = slices.DeleteFunc(ws.byTable[id], func(x *watcher) bool { return x == w }); len(ws.byTable[id]) == 0 {
			delete(ws.byTable, id)
		}
	}
}

type watchPart struct {
	Table table.Table
	Key   *string
}

// serveWatch sends one listing of a shard, and then its changes until the watcher falls behind.
func (e *Engine) serveWatch(ctx context.Context, q addressed[watchPart], send peer.Send[ChangePage]) error {
	return e.onLeader(ctx, q.To, func(ctx context.Context, l *leader) error {
		if err := l.confirm(ctx); err != nil {
			return err
		}
		w := &watcher{table: q.Request.Table, key: q.Request.Key, signal: make(chan struct{}, 1), behind: true}
		defer l.watches.join(w)()
		pages := changePager{send: func(page ChangePage) error { return send(ctx, page) }, room: newPageRoom(0)}
		if err := l.list(w, &pages); err != nil {
			return err
		}
		for pages.flush(); pages.err == nil; {
			select {
			case <-w.signal:
			case <-ctx.Done():
				return context.Cause(ctx)
			}
			l.watches.mu.Lock()
			changes, behind := w.changes, w.behind
			w.changes, w.bytes = nil, 0
			l.watches.mu.Unlock()
			if behind {
				return fault.ErrMoved
			}
			for _, c := range changes {
				pages.add(c)
			}
			if len(pages.page.Changes) > 0 {
				pages.flush()
			}
		}
		return pages.err
	})
}

// list sends the grains as they are at the moment from which the watcher gets changes.
func (l *leader) list(w *watcher, pages *changePager) (err error) {
	l.watches.mu.Lock()
	snapshot := l.DB().NewSnapshot()
	w.behind = false
	l.watches.mu.Unlock()
	defer snapshot.Close()

	add := func(key string, head *cell.Head) bool {
		return !head.Exists() || pages.add(Change{Key: key, Value: head.Value})
	}
	if w.key == nil {
		err = w.table.Scan(snapshot, Range{}, add)
	} else {
		var head cell.Head
		head, err = w.table.Grain(snapshot, *w.key).Head()
		add(*w.key, &head)
	}
	pages.page.ListingEnds = true
	return err
}

type changePager struct {
	send func(ChangePage) error
	page ChangePage
	room pageRoom
	err  error
}

func (p *changePager) add(c Change) bool {
	for !p.room.take(len(c.Key) + value.Size(c.Value)) {
		p.flush()
	}
	p.page.Changes = append(p.page.Changes, c)
	return p.err == nil
}

func (p *changePager) flush() {
	if p.err == nil {
		p.err = p.send(p.page)
	}
	p.page, p.room = ChangePage{}, newPageRoom(0)
}
