package turn

import (
	"iter"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// List is one of a grain's lists. It grows at the end and is trimmed at the front, and index 0 is the
// oldest item that it holds. It may be far larger than memory. It is valid until its turn ends.
type List struct {
	t    *Turn
	name string
}

// List returns the grain's list of that name, which is empty until something is appended to it.
func (t *Turn) List(name string) List {
	checkName("list", name)
	return List{t, name}
}

func (l List) bounds() cell.Bounds {
	return cell.ParseBounds(l.t.get(cell.ListBounds(l.t.name[:0], l.name)))
}

func (l List) setBounds(b cell.Bounds) {
	l.t.putPart(cell.ListBounds(l.t.name[:0], l.name), b.Value())
	l.t.written()
}

// Len returns the number of items.
func (l List) Len() int { return l.bounds().Len() }

// Append adds an item at the end.
func (l List) Append(v value.Value) {
	t, b := l.t, l.bounds()
	checkSize("the value", len(value.Raw(v)), limit.Value)
	if value.Size(v) > cell.InlineItem {
		t.put(cell.ListLarge(t.name[:0], l.name, b.Next), value.Clone(v))
		t.scratch = wire.AppendString(t.scratch[:0], cell.LargeMark)
	} else {
		t.scratch = wire.AppendValue(t.scratch[:0], v)
	}
	name := cell.ListChunk(t.name[:0], l.name, b.Next)
	chunk := value.Raw(t.get(name))
	grown := append(append(make([]byte, 0, len(chunk)+len(t.scratch)), chunk...), t.scratch...)
	t.put(name, value.Text(wire.View(grown)))
	b.Next++
	l.setBounds(b)
}

// Get returns the item at an index, which is absent if the index is out of range.
func (l List) Get(index int) value.Value {
	b := l.bounds()
	if index < 0 || index >= b.Len() {
		return value.Value{}
	}
	return cell.ListItem(l.t.get, l.t.name, l.name, b.First+uint64(index))
}

// Range yields the items from index from up to, and not including, to. Both are cut to fit the list.
func (l List) Range(from, to int) iter.Seq2[int, value.Value] {
	return func(yield func(int, value.Value) bool) {
		start := l.bounds()
		for i := max(from, 0); i < min(to, start.Len()); i++ {
			// The loop's body may have trimmed the list.
			item, now := start.First+uint64(i), l.bounds()
			if item >= now.First && item < now.Next && !yield(i, cell.ListItem(l.t.get, l.t.name, l.name, item)) {
				return
			}
		}
	}
}

// Trim drops the oldest items, so that at most keep are left.
func (l List) Trim(keep int) {
	t, b := l.t, l.bounds()
	if b.Len() <= max(keep, 0) {
		return
	}
	first := b.Next - uint64(max(keep, 0))
	if first-b.First > 4*cell.ChunkItems {
		t.clear(cell.Span{From: string(cell.ListChunk(nil, l.name, b.First)), To: string(cell.ListChunk(nil, l.name, first))})
		b.First = first - first%cell.ChunkItems
	}
	for ; b.First < first; b.First++ {
		if cell.ChunkItem(t.get(cell.ListChunk(t.name[:0], l.name, b.First)), b.First) == cell.LargeMark {
			t.put(cell.ListLarge(t.name[:0], l.name, b.First), value.Value{})
		}
		if next := b.First + 1; next%cell.ChunkItems == 0 || next == b.Next {
			t.put(cell.ListChunk(t.name[:0], l.name, b.First), value.Value{})
		}
	}
	l.setBounds(b)
}
