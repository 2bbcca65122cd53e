package table

import (
	"bytes"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Grain reads one grain's committed state. Give it a Pebble snapshot for reads that must agree.
type Grain struct {
	db     pebble.Reader
	prefix []byte
}

// Grain returns a reader of the grain with a canonical key.
func (t Table) Grain(db pebble.Reader, key string) Grain {
	prefix := t.AppendKey(nil, keys.Grains, key)
	return Grain{db: db, prefix: prefix[:len(prefix):len(prefix)]}
}

// Head returns the grain's head.
func (g Grain) Head() (cell.Head, error) {
	stored, err := keys.Get(g.db, g.prefix)
	return cell.ParseHead(stored), err
}

func (g Grain) cell(name []byte) (value.Value, error) {
	stored, err := keys.Get(g.db, append(g.prefix, name...))
	return value.Load(stored), err
}

// MapGet returns an entry of a map, which is absent if there is none.
func (g Grain) MapGet(mapName, key string) (value.Value, error) {
	return g.cell(cell.MapEntry(nil, mapName, key))
}

// MapRange visits a map's entries from one key up to another, which if empty means the end.
func (g Grain) MapRange(mapName, from, to string, visit func(key string, v value.Value) bool) error {
	span, prefix := cell.MapSpan(mapName, from, to)
	return walkCells(g.db, g.prefix, span, func(name, stored []byte) bool {
		return visit(string(name[prefix:]), value.Load(string(stored)))
	})
}

// ListBounds returns the numbers of a list's items.
func (g Grain) ListBounds(list string) (cell.Bounds, error) {
	stored, err := g.cell(cell.ListBounds(nil, list))
	return cell.ParseBounds(stored), err
}

// ListRange visits a list's items by number. They must lie within its bounds.
func (g Grain) ListRange(list string, items cell.Bounds, visit func(item uint64, v value.Value) bool) (err error) {
	var (
		lastName string
		last     value.Value
	)
	get := func(name []byte) value.Value {
		if string(name) != lastName && err == nil {
			lastName = string(name)
			last, err = g.cell(name)
		}
		return last
	}
	scratch := make([]byte, 0, len(list)+16)
	for item := items.First; item < items.Next; item++ {
		if v := cell.ListItem(get, scratch, list, item); err != nil || !visit(item, v) {
			break
		}
	}
	return err
}

// Timers visits the grain's timers and the time-outs of its calls, given its head.
func (g Grain) Timers(head *cell.Head, visit func(*cell.Timer) bool) error {
	if head.First == nil || !visit(head.First) || head.Later == 0 {
		return nil
	}
	return walkCells(g.db, g.prefix, cell.Timers, func(_, stored []byte) bool {
		return visit(cell.ParseTimer(value.Load(string(stored)).Text()))
	})
}

// Range selects grains by canonical key. An empty field sets no bound, and a long key has no prefix.
type Range struct {
	Prefix   string
	From, To string // To is left out
}

func (t Table) bounds(r Range) *pebble.IterOptions {
	bounds := keys.Grains.Range(t.ID)
	if r.Prefix != "" && t.KeyType != app.KeyLong {
		bounds.LowerBound = appendEscaped(bounds.LowerBound, r.Prefix)
		bounds.UpperBound = []byte(cell.PrefixEnd(string(bounds.LowerBound)))
	}
	if from := t.AppendKey(nil, keys.Grains, r.From); r.From != "" && bytes.Compare(from, bounds.LowerBound) > 0 {
		bounds.LowerBound = from
	}
	if to := t.AppendKey(nil, keys.Grains, r.To); r.To != "" && bytes.Compare(to, bounds.UpperBound) < 0 {
		bounds.UpperBound = to
	}
	return bounds
}

// Scan visits the stored grains of a range in key order, at a cost that does not depend on their size.
// Those that only await or owe a reply are among them: see Head.Exists. A head's values stay valid.
func (t Table) Scan(db pebble.Reader, r Range, visit func(key string, head *cell.Head) bool) error {
	bounds := t.bounds(r)
	if bytes.Compare(bounds.LowerBound, bounds.UpperBound) >= 0 {
		return nil
	}
	it, err := db.NewIter(bounds)
	if err != nil {
		return fmt.Errorf("scan table: %w", err)
	}
	var head cell.Head
	for ok := it.First(); ok; {
		stored, err := it.ValueAndErr()
		if err != nil {
			break
		}
		key, _ := t.SplitKey(it.Key())
		if head = cell.ParseHead(wire.View(bytes.Clone(stored))); !visit(key, &head) {
			break
		}
		if head.HasCells() {
			ok = it.SeekGE(append(bytes.Clone(it.Key()), cell.All.To...))
		} else {
			ok = it.Next()
		}
	}
	if err := it.Close(); err != nil {
		return fmt.Errorf("scan table: %w", err)
	}
	return nil
}
