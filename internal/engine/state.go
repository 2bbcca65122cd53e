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

// grainRead asks for a grain's value, and perhaps for more.
type grainRead struct {
	Table table.Table
	Key   string

	Part     grainPart
	Name     string // of the map or the list
	From, To string // of a map's range; From is also the key of an entry
	Index    int    // of a list's first item
	Limit    int
}

type grainPart uint8

const (
	partValue grainPart = iota
	partEntry
	partRange
	partList
	partParts
)

type grainPage struct {
	Exists  bool
	Value   value.Value
	Entries EntryPage
	Items   ItemPage
	Parts   PartPage
}

// readGrain reads one moment of a grain's committed state. No such grain is fault.NotFound.
func (e *Engine) readGrain(ctx context.Context, ref GrainRef, q grainRead) (grainPage, error) {
	page, err := withApp(ctx, e, ref.App, func(a *app.App) (grainPage, error) {
		spec, key, err := locate(a, ref.Table, ref.Key)
		if err != nil {
			return grainPage{}, err
		}
		q.Table, q.Key = table.Of(spec), key
		return e.ops.readGrain(ctx, e.home(a, key), q)
	})
	if err == nil && !page.Exists {
		err = fault.NotFound.Errorf("table %s has no grain %s", ref.Table, q.Table.KeyType.Value(q.Key))
	}
	return page, err
}

func (l *leader) readGrain(ctx context.Context, _ target, q grainRead) (page grainPage, _ error) {
	if err := l.confirm(ctx); err != nil {
		return page, err
	}
	snapshot := l.DB().NewSnapshot()
	defer snapshot.Close()
	g := q.Table.Grain(snapshot, q.Key)
	head, err := g.Head()
	if page.Exists = head.Exists(); err != nil || !page.Exists {
		return page, err
	}
	switch q.Part {
	case partValue:
		page.Value = head.Value
	case partEntry:
		page.Value, err = g.MapGet(q.Name, q.From)
	case partRange:
		err = g.MapRange(q.Name, q.From, q.To, page.Entries.filler(newPageRoom(q.Limit)))
	case partList:
		err = page.Items.fill(g, q.Name, q.Index, q.Limit)
	case partParts:
		err = g.Parts(&head, q.From, page.Parts.filler(newPageRoom(q.Limit)))
	}
	return page, err
}

// Get returns a grain's value, which is absent if it has only maps, lists or timers.
func (e *Engine) Get(ctx context.Context, ref GrainRef) (value.Value, error) {
	page, err := e.readGrain(ctx, ref, grainRead{})
	return page.Value, err
}

// MapGet returns an entry of a grain's map, which is absent if there is none.
func (e *Engine) MapGet(ctx context.Context, ref GrainRef, mapName, mapKey string) (value.Value, error) {
	page, err := e.readGrain(ctx, ref, grainRead{Part: partEntry, Name: mapName, From: mapKey})
	return page.Value, err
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

func (p *EntryPage) filler(room pageRoom) func(key string, v value.Value) bool {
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
func (e *Engine) MapRange(ctx context.Context, ref GrainRef, mapName string, r Range, limit int) (EntryPage, error) {
	from, to := max(r.From, r.Prefix), r.To
	if end := cell.PrefixEnd(r.Prefix); end != "" && (to == "" || end < to) {
		to = end
	}
	page, err := e.readGrain(ctx, ref, grainRead{Part: partRange, Name: mapName, From: from, To: to, Limit: limit})
	return page.Entries, err
}

// ItemPage is some items of a list.
type ItemPage struct {
	First int // the index of the first of them
	Items []value.Value
	Len   int // of the whole list
}

// ListRange returns a page of a grain's list. A negative from counts back from the end.
func (e *Engine) ListRange(ctx context.Context, ref GrainRef, list string, from, limit int) (ItemPage, error) {
	page, err := e.readGrain(ctx, ref, grainRead{Part: partList, Name: list, Index: from, Limit: limit})
	return page.Items, err
}

func (page *ItemPage) fill(g table.Grain, list string, from, limit int) error {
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
}

// PartPage is some of a grain's lists, maps and timers.
type PartPage struct {
	Parts []table.Part
	Next  string // if not empty there is more: ask again from this
}

func (p *PartPage) filler(room pageRoom) func(table.Part) bool {
	return func(part table.Part) bool {
		size := 3 * len(part.Name)
		if part.Timer != nil {
			size += value.Size(part.Timer.Payload)
		}
		if !room.take(size) {
			p.Next = part.Cell
			return false
		}
		p.Parts = append(p.Parts, part)
		return true
	}
}

// Parts returns a page of a grain's lists, maps and timers.
func (e *Engine) Parts(ctx context.Context, ref GrainRef, from string, limit int) (PartPage, error) {
	page, err := e.readGrain(ctx, ref, grainRead{Part: partParts, From: from, Limit: limit})
	return page.Parts, err
}
