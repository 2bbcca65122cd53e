package turn

import (
	"math"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// state is a cached grain. The server owns the truth, but all writes to a cached grain pass through its
// runner, so the cache cannot go stale within a session.
type state struct {
	key     string
	head    cell.Head
	cells   *cells // nil if the head is all that there is
	counted int32  // its size as the cache last reckoned it, or -1 if it is not in the cache
	used    bool
}

// IndexName implements index.Named.
func (s *state) IndexName() string { return s.key }

// cells is the part of a grain that has been loaded. Within the known spans the set is the whole truth,
// so a name that is not in it does not exist. Every write reads first, which keeps all entries in known
// spans, and lets a page fill a gap without regard to writes that the server has yet to see.
type cells struct {
	cell.Set
	known cell.Spans
	bytes int
	last  *cell.Entry // that was found; it has left the set if it has no value
}

const (
	stateOverhead = 160 // bytes of memory, with its slot in the cache
	entryOverhead = 120
)

func (s *state) size() int32 {
	n := stateOverhead + len(s.key) + len(value.Raw(s.head.Value))
	if first := s.head.First; first != nil {
		n += entryOverhead + len(value.Raw(first.Payload))
	}
	if s.cells != nil {
		n += 2*stateOverhead + s.cells.bytes
	}
	return int32(min(n, math.MaxInt32))
}

// fill takes a page that starts at from, and returns the span that it makes known.
func (s *state) fill(page *wire.Reader, from string) cell.Span {
	for page.Bool() {
		name, v := page.Text(), value.Clone(page.Value())
		if name == "" {
			s.head = cell.ParseHead(value.Raw(v))
			continue
		}
		if s.cells == nil {
			s.cells = new(cells)
		}
		s.cells.store(cell.NewEntry(name), v)
	}
	span := cell.Span{From: from, To: page.Text()}
	if s.cells == nil && span != cell.All {
		s.cells = new(cells)
	}
	if s.cells != nil {
		span.To = strings.Clone(span.To)
		s.cells.known = s.cells.known.Add(span)
	}
	return span
}

// store gives an entry a value. It is in the set for as long as it has one.
func (c *cells) store(e *cell.Entry, v value.Value) {
	switch had := e.Value.Exists(); {
	case had && !v.Exists():
		c.Remove(e)
		c.bytes -= entryOverhead + len(e.Name)
	case !had && v.Exists():
		c.Add(e)
		c.bytes += entryOverhead + len(e.Name)
	}
	c.bytes += len(value.Raw(v)) - len(value.Raw(e.Value))
	e.Value = v
}

// change is what it takes to undo one step: an entry's old value, or else the spans known before a clear.
type change struct {
	entry *cell.Entry
	old   value.Value
	known *cell.Spans
}

// savepoint marks where a job stood.
type savepoint struct {
	head                                cell.Head
	effects, dirty, clears, undo, wrote int
	touched                             bool
}

func (t *Turn) save(p *savepoint) {
	p.head, p.touched, p.wrote = t.state.head, t.touched, t.wrote
	p.effects, p.dirty, p.clears, p.undo = len(t.effects), len(t.dirty), len(t.clears), len(t.undo)
}

func (t *Turn) rollBack(p *savepoint) {
	c := t.state.cells
	for _, u := range slices.Backward(t.undo[p.undo:]) {
		if u.entry != nil {
			c.store(u.entry, u.old)
			continue
		}
		c.known = *u.known
		for _, span := range t.loaded {
			c.known = c.known.Add(span)
		}
	}
	for _, e := range t.dirty[p.dirty:] {
		e.Dirty = false
	}
	t.state.head, t.touched, t.wrote = p.head, p.touched, p.wrote
	t.effects, t.dirty, t.clears, t.undo = t.effects[:p.effects], t.dirty[:p.dirty], t.clears[:p.clears], t.undo[:p.undo]
}

// load fills the gap that starts at from, or its first page, and returns where the known part then ends.
func (t *Turn) load(from, to string) string {
	page := t.read(wire.Read{Table: t.table.ID, Key: t.state.key, From: from, To: to})
	span := t.state.fill(&page, from)
	t.loaded = append(t.loaded, span)
	return span.To
}

// find returns the entry of a cell, or nil if the cell does not exist.
func (t *Turn) find(name []byte) *cell.Entry {
	t.name = name[:0] // keep the scratch if it grew
	c := t.state.cells
	if c == nil {
		return nil
	}
	if e := c.last; e != nil && e.Value.Exists() && e.Name == wire.View(name) { // a write most often follows its read
		return e
	}
	if c.last = c.Find(wire.View(name)); c.last != nil {
		return c.last
	}
	known, until := c.known.Locate(wire.View(name))
	if known {
		return nil
	}
	t.load(string(name), until)
	return c.Find(wire.View(name))
}

func (t *Turn) get(name []byte) value.Value {
	if e := t.find(name); e != nil {
		return e.Value
	}
	return value.Value{}
}

// put stores v, which must own its memory, and reports whether the cell existed. An absent v deletes it.
func (t *Turn) put(name []byte, v value.Value) (existed bool) {
	e := t.find(name)
	if e != nil {
		t.set(e, v)
		return true
	}
	if v.Exists() {
		if t.state.cells == nil {
			t.state.cells = &cells{known: cell.Spans{cell.All}}
		}
		t.set(cell.NewEntry(wire.View(name)), v)
	}
	return false
}

func (t *Turn) set(e *cell.Entry, v value.Value) {
	t.undo = append(t.undo, change{entry: e, old: e.Value})
	if e.Dirty {
		t.wrote -= len(value.Raw(e.Value))
	} else {
		e.Dirty = true
		t.dirty = append(t.dirty, e)
		t.wrote += len(t.state.key) + len(e.Name) + 12
	}
	t.wrote += len(value.Raw(v))
	t.state.cells.store(e, v)
	t.checkRoom()
}

func (t *Turn) checkRoom() {
	if over := len(t.effects) + t.wrote - t.ceiling; over > 0 {
		must(limit.Check("what this turn writes, sends and publishes", limit.TurnEffects+over, limit.TurnEffects))
	}
}

// walk yields the cells of a span in order. The caller may write as it goes; it sees the current value
// of each cell, and may or may not see cells that it adds ahead.
func (t *Turn) walk(span cell.Span, yield func(*cell.Entry) bool) {
	c := t.state.cells
	if c == nil {
		return
	}
	var few [4]*cell.Entry
	batch := few[:0]
	for from, most := span.From, len(few); from < span.To; most = min(4*most, 256) {
		known, until := c.known.Locate(from)
		if !known {
			until = t.load(from, until)
		}
		batch = c.Collect(batch[:0], cell.Span{From: from, To: min(until, span.To)}, most)
		for _, e := range batch {
			if !e.Value.Exists() {
				e = c.Find(e.Name) // deleted, and perhaps put again
			}
			if e != nil && !yield(e) {
				return
			}
		}
		if from = until; len(batch) == most {
			from = batch[most-1].Name + "\x00"
		}
	}
}

// Pebble pays for each range tombstone on later reads, so a few cells are deleted one by one.
const fewCells = 128

// clear deletes every cell of a span.
func (t *Turn) clear(span cell.Span) {
	c := t.state.cells
	if c == nil || span.From >= span.To {
		return
	}
	entries := c.Collect(nil, span, math.MaxInt)
	if known, until := c.known.Locate(span.From); known && until >= span.To && len(entries) <= fewCells {
		for _, e := range entries {
			t.set(e, value.Value{})
		}
		return
	}
	for _, e := range entries {
		t.undo = append(t.undo, change{entry: e, old: e.Value})
		c.store(e, value.Value{})
	}
	before := c.known
	t.undo = append(t.undo, change{known: &before})
	c.known = slices.Clone(before).Add(span)
	t.clears = append(t.clears, span)
}

// appendWrites adds the job's writes to its effects: the last value of each cell, once.
func (t *Turn) appendWrites() {
	b := t.effects
	for _, span := range t.clears {
		b = wire.AppendString(wire.AppendString(append(b, byte(wire.EffectClear)), span.From), span.To)
	}
	for _, e := range t.dirty {
		b = wire.AppendValue(wire.AppendString(append(b, byte(wire.EffectCell)), e.Name), e.Value)
		e.Dirty = false
	}
	if t.touched {
		t.scratch = t.state.head.Append(t.scratch[:0])
		b = wire.AppendString(append(b, byte(wire.EffectHead)), wire.View(t.scratch))
	}
	clear(t.dirty)
	t.effects, t.dirty, t.clears = b, t.dirty[:0], t.clears[:0]
}
