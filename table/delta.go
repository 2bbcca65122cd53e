package table

import (
	"math"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/value"
)

// Delta is what one epoch has written to one grain: the last value of each cell. It copies what it is
// given, and its writes return about how many bytes they added.
type Delta struct {
	head    []byte // empty with hasHead: the head is deleted
	hasHead bool
	rest    *cellDelta
}

type cellDelta struct {
	cells  cell.Set // an absent value is a delete
	clears cell.Spans
}

const entryBytes = 96

// Empty reports whether nothing has been written.
func (d *Delta) Empty() bool { return !d.hasHead && d.rest == nil }

// Reset empties the delta, and keeps a small head's memory for the next.
func (d *Delta) Reset() {
	if cap(d.head) > 256 {
		d.head = nil
	}
	d.head, d.hasHead, d.rest = d.head[:0], false, nil
}

// SetHead records the stored form of the head.
func (d *Delta) SetHead(stored string) int {
	before := len(d.head)
	d.head, d.hasHead = append(d.head[:0], stored...), true
	return len(d.head) - before
}

// Put records a cell's value, or with an absent one its removal.
func (d *Delta) Put(name string, v value.Value) (grown int) {
	if d.rest == nil {
		d.rest = new(cellDelta)
	}
	e := d.rest.cells.Find(name)
	if e == nil {
		e = &cell.Entry{Name: strings.Clone(name)}
		d.rest.cells.Add(e)
		grown = entryBytes + len(name)
	}
	grown += len(value.Raw(v)) - len(value.Raw(e.Value))
	e.Value = value.Clone(v)
	return grown
}

// Clear records the removal of a span of cells.
func (d *Delta) Clear(span cell.Span) int {
	if d.rest == nil {
		d.rest = new(cellDelta)
	}
	for _, e := range d.rest.cells.Collect(nil, span, math.MaxInt) {
		d.rest.cells.Remove(e)
	}
	d.rest.clears = d.rest.clears.Add(cell.Span{From: strings.Clone(span.From), To: strings.Clone(span.To)})
	return entryBytes + len(span.From) + len(span.To)
}

// Writer stages deltas in a batch. Pebble takes keys fastest in order, so give it grains in order.
type Writer struct {
	Batch   *pebble.Batch
	key     []byte
	value   []byte
	entries []*cell.Entry
}

// Write stages a grain's delta. It may run beside a Pager that reads the same delta.
func (w *Writer) Write(t Table, key string, d *Delta) {
	w.key = t.AppendKey(w.key[:0], keys.Grains, key)
	prefix := len(w.key)
	switch {
	case !d.hasHead:
	case len(d.head) == 0:
		keys.Delete(w.Batch, w.key)
	default:
		keys.Set(w.Batch, w.key, d.head)
	}
	if d.rest == nil {
		return
	}
	for _, span := range d.rest.clears {
		keys.DeleteRange(w.Batch, append(slices.Clone(w.key), span.From...), append(slices.Clone(w.key), span.To...))
	}
	w.entries = slices.AppendSeq(w.entries[:0], d.rest.cells.Unordered())
	slices.SortFunc(w.entries, byName)
	for _, e := range w.entries {
		if w.key = append(w.key[:prefix], e.Name...); e.Value.Exists() {
			w.value = value.Append(w.value[:0], e.Value)
			keys.Set(w.Batch, w.key, w.value)
		} else {
			keys.Delete(w.Batch, w.key)
		}
	}
}

func byName(a, b *cell.Entry) int { return strings.Compare(a.Name, b.Name) }

// overlay applies the delta to the stored cells of a span.
func (d *Delta) overlay(page []*cell.Entry, span cell.Span) []*cell.Entry {
	if d.rest == nil {
		return page
	}
	page = slices.DeleteFunc(page, func(e *cell.Entry) bool {
		cleared, _ := d.rest.clears.Locate(e.Name)
		return cleared || d.rest.cells.Find(e.Name) != nil
	})
	return slices.DeleteFunc(d.rest.cells.Collect(page, span, math.MaxInt), func(e *cell.Entry) bool { return !e.Value.Exists() })
}
