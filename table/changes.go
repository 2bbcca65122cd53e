package table

import (
	"math"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/flat"
	"github.com/grainmill/grainmill/internal/value"
)

// Changes is what one epoch has written to a table: the last value of each cell. It copies what it is given,
// and its writes return about how many bytes they added.
type Changes struct {
	heads flat.Map // an empty one is deleted
	cells map[string]*delta

	last *delta // a job's writes come together
}

// delta is the changes to a grain's cells, but for its head.
type delta struct {
	key    string
	cells  cell.Set // an absent value is a delete
	clears cell.Spans
}

const (
	entryBytes = 96
	deltaBytes = 256
)

// Empty reports whether nothing has been written.
func (c *Changes) Empty() bool { return c.heads.Len() == 0 && len(c.cells) == 0 }

// Reset forgets all changes.
func (c *Changes) Reset() {
	c.heads.Reset()
	c.cells, c.last = nil, nil
}

// Warm prepares for writes to the heads of up to warm.Few grains.
func (c *Changes) Warm(keys []string) { c.heads.Warm(keys) }

// Expect prepares for about this many writes to a grain's cells.
func (c *Changes) Expect(key string, writes int) {
	if d := c.cells[key]; d != nil {
		d.cells.Expect(writes)
	}
}

// SetHead records the stored form of a grain's head.
func (c *Changes) SetHead(key, stored string) int {
	before := c.heads.Bytes()
	c.heads.Put(key, stored)
	return c.heads.Bytes() - before
}

func (c *Changes) deltaOf(key string) (_ *delta, grown int) {
	if c.last != nil && c.last.key == key {
		return c.last, 0
	}
	if c.last = c.cells[key]; c.last == nil {
		if c.cells == nil {
			c.cells = map[string]*delta{}
		}
		c.last, grown = &delta{key: strings.Clone(key)}, deltaBytes
		c.cells[c.last.key] = c.last
	}
	return c.last, grown
}

// Put records a cell's value, or with an absent one its removal.
func (c *Changes) Put(key, name string, v value.Value) int {
	d, grown := c.deltaOf(key)
	e := d.cells.Find(name)
	if e == nil {
		e = cell.NewEntry(name)
		d.cells.Add(e)
		grown += entryBytes + len(key) + len(name) // Pebble repeats the key for each cell
	}
	grown += len(value.Raw(v)) - len(value.Raw(e.Value))
	e.Value = value.Clone(v)
	return grown
}

// Clear records the removal of a span of cells.
func (c *Changes) Clear(key string, span cell.Span) int {
	d, grown := c.deltaOf(key)
	for _, e := range d.cells.Collect(nil, span, math.MaxInt) {
		d.cells.Remove(e)
	}
	d.clears = d.clears.Add(cell.Span{From: strings.Clone(span.From), To: strings.Clone(span.To)})
	return grown + entryBytes + 2*len(key) + len(span.From) + len(span.To)
}

// overlay applies the changes to the stored cells of a span of a grain.
func (c *Changes) overlay(page []*cell.Entry, key string, span cell.Span) []*cell.Entry {
	d := c.cells[key]
	if d == nil {
		return page
	}
	page = slices.DeleteFunc(page, func(e *cell.Entry) bool {
		cleared, _ := d.clears.Locate(e.Name)
		return cleared || d.cells.Find(e.Name) != nil
	})
	return slices.DeleteFunc(d.cells.Collect(page, span, math.MaxInt), func(e *cell.Entry) bool { return !e.Value.Exists() })
}
