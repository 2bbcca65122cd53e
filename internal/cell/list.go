package cell

import (
	"encoding/binary"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// A list's items are numbered for good, and stored in chunks. An append rewrites the last chunk, so an
// item over InlineItem bytes gets a cell of its own and leaves only a mark in the chunk.
const (
	ChunkItems = 16
	InlineItem = 256
	LargeMark  = "\xff" // no stored value starts with this
)

// Bounds is the number of a list's first item, and of the next to be appended.
type Bounds struct{ First, Next uint64 }

// Len returns the number of items.
func (b Bounds) Len() int { return int(b.Next - b.First) }

// Value returns the stored form, which is absent for an empty list.
func (b Bounds) Value() value.Value {
	if b.Len() == 0 {
		return value.Value{}
	}
	return value.Text(wire.View(wire.AppendUint(wire.AppendUint(make([]byte, 0, 8), b.First), b.Next)))
}

// ParseBounds undoes Bounds.Value.
func ParseBounds(v value.Value) Bounds {
	r := wire.NewReader(value.Raw(v))
	return Bounds{First: r.Uint(), Next: r.Uint()}
}

// ListBounds appends the name of a list's bounds.
func ListBounds(b []byte, list string) []byte { return append(append(b, 'k'), list...) }

// ListChunk appends the name of the chunk that holds an item.
func ListChunk(b []byte, list string, item uint64) []byte {
	return binary.BigEndian.AppendUint64(wire.AppendString(append(b, 'l'), list), item/ChunkItems)
}

// ListLarge appends the name of a large item's own cell.
func ListLarge(b []byte, list string, item uint64) []byte {
	return append(ListChunk(b, list, item), byte(item%ChunkItems))
}

// ChunkItem returns an item's stored value, or LargeMark.
func ChunkItem(chunk value.Value, item uint64) string {
	r := wire.NewReader(value.Raw(chunk))
	for range item % ChunkItems {
		r.Text()
	}
	return r.Text()
}

// ListItem reads an item through get, which returns the cell of a name. It builds names in scratch.
func ListItem(get func(name []byte) value.Value, scratch []byte, list string, item uint64) value.Value {
	stored := ChunkItem(get(ListChunk(scratch[:0], list, item)), item)
	if stored == LargeMark {
		return get(ListLarge(scratch[:0], list, item))
	}
	return value.Load(stored)
}
