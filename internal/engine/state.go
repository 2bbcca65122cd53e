package engine

import (
	"context"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/table"
)

// A page ends after this many items, unless its caller asks for fewer, or after this many bytes.
const (
	pageItems = 4096
	pageBytes = 1 << 20
)

// pageRoom counts a page down.
type pageRoom struct{ items, bytes int }

func newPageRoom(limit int) pageRoom {
	if limit <= 0 || limit > pageItems {
		limit = pageItems
	}
	return pageRoom{limit, pageBytes}
}

// take reports whether there was room for one more item.
func (p *pageRoom) take(size int) bool {
	if p.items <= 0 || p.bytes <= 0 {
		return false
	}
	p.items, p.bytes = p.items-1, p.bytes-size
	return true
}

// GrainRef names a grain.
type GrainRef struct{ App, Table, Key string }

// readGrain runs f on one moment of a grain's committed state. No such grain is fault.NotFound.
func (e *Engine) readGrain(ref GrainRef, f func(table.Grain, cell.Head) error) error {
	a, err := e.App(ref.App)
	if err != nil {
		return err
	}
	spec, key, err := locate(a, ref.Table, ref.Key)
	if err != nil {
		return err
	}
	return e.read(func() error {
		snapshot := e.db.NewSnapshot()
		defer snapshot.Close()
		g := table.Of(spec).Grain(snapshot, key)
		head, err := g.Head()
		if err != nil {
			return err
		}
		if !head.Exists() {
			return fault.NotFound.Errorf("table %s has no grain %s", ref.Table, spec.KeyType.Value(key))
		}
		return f(g, head)
	})
}

// Get returns a grain's value, which is absent if it has only maps, lists or timers.
func (e *Engine) Get(_ context.Context, ref GrainRef) (v value.Value, _ error) {
	err := e.readGrain(ref, func(_ table.Grain, head cell.Head) error { v = head.Value; return nil })
	return v, err
}

// MapGet returns an entry of a grain's map, which is absent if there is none.
func (e *Engine) MapGet(_ context.Context, ref GrainRef, mapName, mapKey string) (v value.Value, _ error) {
	err := e.readGrain(ref, func(g table.Grain, _ cell.Head) (err error) { v, err = g.MapGet(mapName, mapKey); return err })
	return v, err
}

// Range selects keys. An empty field sets no bound, and To is left out.
type Range = table.Range

// Entry is a grain with its value, or an entry of a map.
type Entry struct {
	Key   string
	Value value.Value
}

// EntryPage is some entries in key order.
type EntryPage struct {
	Entries []Entry
	Next    string // if not empty there is more: ask again with this as From
}

func (p *EntryPage) filler(limit int) func(key string, v value.Value) bool {
	room := newPageRoom(limit)
	return func(key string, v value.Value) bool {
		if !room.take(len(key) + value.Size(v)) {
			p.Next = key
			return false
		}
		p.Entries = append(p.Entries, Entry{key, v})
		return true
	}
}

// MapRange returns a page of a grain's map. A limit of 0 leaves its size to the engine.
func (e *Engine) MapRange(_ context.Context, ref GrainRef, mapName string, r Range, limit int) (page EntryPage, _ error) {
	from, to := max(r.From, r.Prefix), r.To
	if end := cell.PrefixEnd(r.Prefix); end != "" && (to == "" || end < to) {
		to = end
	}
	err := e.readGrain(ref, func(g table.Grain, _ cell.Head) error { return g.MapRange(mapName, from, to, page.filler(limit)) })
	return page, err
}

// ItemPage is some items of a list.
type ItemPage struct {
	First int // the index of the first of them
	Items []value.Value
	Len   int // of the whole list
}

// ListRange returns a page of a grain's list. A negative from counts back from the end.
func (e *Engine) ListRange(_ context.Context, ref GrainRef, list string, from, limit int) (page ItemPage, _ error) {
	err := e.readGrain(ref, func(g table.Grain, _ cell.Head) error {
		bounds, err := g.ListBounds(list)
		if err != nil {
			return err
		}
		if page.Len = bounds.Len(); from < 0 {
			from = max(from+page.Len, 0)
		}
		page.First = min(from, page.Len)
		bounds.First += uint64(page.First)
		room := newPageRoom(limit)
		return g.ListRange(list, bounds, func(_ uint64, v value.Value) bool {
			fits := room.take(value.Size(v))
			if fits {
				page.Items = append(page.Items, v)
			}
			return fits
		})
	})
	return page, err
}

// Scan returns a page of a table's grains.
func (e *Engine) Scan(_ context.Context, appName, tableName string, r Range, limit int) (page EntryPage, _ error) {
	spec, err := e.table(appName, tableName)
	if err != nil {
		return page, err
	}
	if spec.KeyType == app.KeyLong {
		if r.Prefix != "" {
			return page, fault.Invalid.Errorf("table %s has long keys, which have no prefix: give a range", tableName)
		}
		for _, bound := range []string{r.From, r.To} {
			if _, err := spec.KeyType.Canonical(bound); bound != "" && err != nil {
				return page, fault.Invalid.Errorf("%w", err)
			}
		}
	}
	add := page.filler(limit)
	err = e.read(func() error {
		return table.Of(spec).Scan(e.db, r, func(key string, head *cell.Head) bool { return !head.Exists() || add(key, head.Value) })
	})
	return page, err
}

func (e *Engine) table(appName, name string) (*app.Table, error) {
	a, err := e.App(appName)
	if err != nil {
		return nil, err
	}
	return a.Table(name)
}
