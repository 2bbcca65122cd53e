package turn

import (
	"iter"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
)

// Map is one of a grain's ordered maps. It may be far larger than memory: only the pages that a turn
// touches are read. It is valid until its turn ends.
type Map struct {
	t    *Turn
	name string
}

// Map returns the grain's map of that name, which is empty until something is put in it.
func (t *Turn) Map(name string) Map {
	checkName("map", name)
	return Map{t, name}
}

// Get returns the value of a key, which is absent if there is none.
func (m Map) Get(key string) value.Value { return m.t.get(cell.MapEntry(m.t.name[:0], m.name, key)) }

// Put sets the value of a key. An absent value deletes it.
func (m Map) Put(key string, v value.Value) {
	t := m.t
	checkSize("the map key", len(key), limit.MapKey)
	checkSize("the value", len(value.Raw(v)), limit.Value)
	existed := t.put(cell.MapEntry(t.name[:0], m.name, key), value.Clone(v))
	switch {
	case existed && !v.Exists():
		m.resize(-1)
	case !existed && v.Exists():
		m.resize(1)
	case !existed:
		return
	}
	t.written()
}

// Delete removes a key.
func (m Map) Delete(key string) { m.Put(key, value.Value{}) }

// Len returns the number of keys.
func (m Map) Len() int { return int(m.t.get(cell.MapLen(m.t.name[:0], m.name)).Int()) }

func (m Map) resize(by int) {
	before := m.Len()
	var length value.Value
	if before+by > 0 {
		length = value.Int(int64(before + by))
	}
	m.t.putPart(cell.MapLen(m.t.name[:0], m.name), length)
}

// putPart writes the cell that a map or a list has for as long as it is not empty.
func (t *Turn) putPart(name []byte, v value.Value) {
	switch existed := t.put(name, v); {
	case existed && !v.Exists():
		t.state.head.Parts--
	case !existed && v.Exists():
		t.state.head.Parts++
	}
}

// Range yields the keys from from up to, and not including, to, in the order of their bytes. An empty
// to means the end. The map may be changed in the loop.
func (m Map) Range(from, to string) iter.Seq2[string, value.Value] {
	return func(yield func(string, value.Value) bool) {
		span, prefix := cell.MapSpan(m.name, from, to)
		m.t.walk(span, func(e *cell.Entry) bool { return yield(e.Name[prefix:], e.Value) })
	}
}

// DeleteRange removes the keys that Range would yield.
func (m Map) DeleteRange(from, to string) {
	span, _ := cell.MapSpan(m.name, from, to)
	count := 0
	if from == "" && to == "" {
		count = m.Len()
	} else {
		m.t.walk(span, func(*cell.Entry) bool { count++; return true })
	}
	if count > 0 {
		m.t.clear(span)
		m.resize(-count)
		m.t.written()
	}
}
