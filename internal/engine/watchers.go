package engine

import (
	"bytes"
	"context"
	"errors"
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

// A watcher that falls too far behind has its changes dropped for a listing. It is allowed less once all of a
// shard's watchers together hold sharedBytes.
const (
	watcherBytes      = 16 << 20
	leastWatcherBytes = 256 << 10
	sharedBytes       = 64 << 20
)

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
	bytes   int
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
					ws.add(w, Change{Key: key, Value: h.Value, Deleted: !h.Exists()})
				}
			}
		}
	}
}

func (ws *watches) add(w *watcher, c Change) {
	if w.behind || w.key != nil && *w.key != c.Key {
		return
	}
	w.changes = append(w.changes, c)
	w.bytes, ws.bytes = w.bytes+c.size(), ws.bytes+c.size()
	if w.bytes > watcherBytes || w.bytes > leastWatcherBytes && ws.bytes > sharedBytes {
		ws.take(w)
		w.behind = true
	}
	select {
	case w.signal <- struct{}{}:
	default:
	}
}

// take needs mu.
func (ws *watches) take(w *watcher) (changes []Change) {
	ws.bytes -= w.bytes
	changes, w.changes, w.bytes = w.changes, nil, 0
	return changes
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
		ws.take(w)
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
		w := &watcher{table: q.Request.Table, key: q.Request.Key, signal: make(chan struct{}, 1)}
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
			changes, behind := l.watches.take(w), w.behind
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

// list sends the grains. Each page is read from a snapshot of its own, since one that lasted while a client
// stalls would keep all that is deleted meanwhile on disk.
func (l *leader) list(w *watcher, pages *changePager) error {
	for from, kept, more := "", 0, true; more && pages.err == nil; {
		var snapshot *pebble.Snapshot
		snapshot, kept = l.watches.cut(l.DB(), w, from, kept)
		add := func(key string, head *cell.Head) bool {
			if !head.Exists() {
				return true
			}
			if more = !pages.room.take(len(key) + value.Size(head.Value)); more {
				from = key
			} else {
				pages.page.Changes = append(pages.page.Changes, Change{Key: key, Value: head.Value})
			}
			return !more
		}
		var err error
		if more = false; w.key == nil {
			err = w.table.Scan(snapshot, Range{From: from}, add)
		} else {
			var head cell.Head
			head, err = w.table.Grain(snapshot, *w.key).Head()
			add(*w.key, &head)
		}
		if err := errors.Join(err, snapshot.Close()); err != nil {
			return err
		}
		if more {
			pages.flush()
		}
	}
	pages.page.ListingEnds = true
	return nil
}

// cut takes a snapshot for listing the grains from a key on, and drops their changes so far, which it shows.
// The first kept changes are known to be of earlier grains.
func (ws *watches) cut(db *pebble.DB, w *watcher, from string, kept int) (*pebble.Snapshot, int) {
	first := w.table.AppendKey(nil, keys.Grains, from)
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if !w.behind {
		var stored []byte
		earlier := slices.DeleteFunc(w.changes[kept:], func(c Change) bool {
			stored = w.table.AppendKey(stored[:0], keys.Grains, c.Key)
			if from != "" && bytes.Compare(stored, first) < 0 {
				return false
			}
			w.bytes, ws.bytes = w.bytes-c.size(), ws.bytes-c.size()
			return true
		})
		w.changes = w.changes[:kept+len(earlier)]
	}
	return db.NewSnapshot(), len(w.changes)
}

func (c Change) size() int { return 64 + len(c.Key) + value.Size(c.Value) }

type changePager struct {
	send func(ChangePage) error
	page ChangePage
	room pageRoom
	err  error
}

func (p *changePager) add(c Change) {
	for !p.room.take(len(c.Key) + value.Size(c.Value)) {
		p.flush()
	}
	p.page.Changes = append(p.page.Changes, c)
}

func (p *changePager) flush() {
	if p.err == nil {
		p.err = p.send(p.page)
	}
	p.page, p.room = ChangePage{}, newPageRoom(0)
}
