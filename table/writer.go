package table

import (
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/flat"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/radix"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// Write stages the sealed changes in key order, in which Pebble takes them fastest. It may run beside a Pager.
func (v *View) Write(b *pebble.Batch) {
	t, c := v.Table, v.Sealed
	w := writer{batch: b}
	var refs [warm.Few]flat.Ref
	for some := range slices.Chunk(t.sortHeads(&c.heads), len(refs)) {
		for i, item := range some {
			refs[i] = flat.Ref(item.Ref)
		}
		c.heads.WarmRefs(refs[:len(some)])
		for _, ref := range refs[:len(some)] {
			key, head := c.heads.At(ref)
			if w.key = t.AppendKey(w.key[:0], keys.Grains, key); head == "" {
				keys.Delete(b, w.key)
			} else {
				keys.Set(b, w.key, wire.Bytes(head))
			}
			if d := c.cells[key]; d != nil {
				w.writeCells(d)
			}
		}
	}
	for key, d := range c.cells {
		if _, written := c.heads.Get(key); !written {
			w.key = t.AppendKey(w.key[:0], keys.Grains, key)
			w.writeCells(d)
		}
	}
	v.Roster.enter(c)
}

func (t Table) sortHeads(heads *flat.Map) []radix.Item {
	items := make([]radix.Item, 0, heads.Len())
	for ref, key := range heads.Keys() {
		item := radix.Item{Ref: uint32(ref)}
		if t.KeyType == app.KeyLong {
			item.Rank = RankLong(key)
		}
		items = append(items, item)
	}
	if t.KeyType == app.KeyLong {
		return radix.Sort(items)
	}
	return radix.SortTexts(items, func(item radix.Item) string {
		key, _ := heads.At(flat.Ref(item.Ref))
		return key
	})
}

type writer struct {
	batch   *pebble.Batch
	key     []byte
	value   []byte
	entries []*cell.Entry
	items   []radix.Item
}

// writeCells stages the delta of the grain whose key is in w.key.
func (w *writer) writeCells(d *delta) {
	prefix := len(w.key)
	for _, span := range d.clears {
		keys.DeleteRange(w.batch, append(slices.Clone(w.key), span.From...), append(slices.Clone(w.key), span.To...))
	}
	for _, item := range w.sortCells(&d.cells) {
		e := w.entries[item.Ref]
		if w.key = append(w.key[:prefix], e.Name...); e.Value.Exists() {
			w.value = value.Append(w.value[:0], e.Value)
			keys.Set(w.batch, w.key, w.value)
		} else {
			keys.Delete(w.batch, w.key)
		}
	}
}

// sortCells fills w.entries, and returns their order.
func (w *writer) sortCells(cells *cell.Set) []radix.Item {
	w.entries, w.items = slices.AppendSeq(w.entries[:0], cells.Unordered()), w.items[:0]
	for i := range w.entries {
		w.items = append(w.items, radix.Item{Ref: uint32(i)})
	}
	return radix.SortTexts(w.items, func(item radix.Item) string { return w.entries[item.Ref].Name })
}
