package cell

import (
	"iter"
	"strings"

	"github.com/tidwall/btree"

	"github.com/grainmill/grainmill/internal/index"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// Entry is a cell in memory.
type Entry struct {
	Name  string
	short [31]byte // holds a short name, which spares a lookup a cache miss
	Dirty bool
	Value value.Value
}

// NewEntry returns an entry with a copy of the name.
func NewEntry(name string) *Entry {
	e := new(Entry)
	if len(name) <= len(e.short) {
		e.Name = wire.View(e.short[:copy(e.short[:], name)])
	} else {
		e.Name = strings.Clone(name)
	}
	return e
}

// IndexName implements index.Named.
func (e *Entry) IndexName() string { return e.Name }

// Set holds entries by name. Most sets are never walked in order, so the order is only kept from the
// first walk on. The zero Set is empty.
type Set struct {
	byName index.Index[*Entry]
	order  *btree.BTreeG[*Entry]
}

// Len returns the number of entries.
func (s *Set) Len() int { return s.byName.Len() }

// Find returns the entry of that name, or nil.
func (s *Set) Find(name string) *Entry { return s.byName.Find(name) }

// Expect prepares for about this many lookups. If they are likely to reach much of a set that fits the processor's
// cache, it is quicker to load it all at once.
func (s *Set) Expect(lookups int) {
	const fits = 4096
	if n := s.Len(); n < warm.Few || n > min(5*lookups, fits) {
		return
	}
	var few [warm.Few]*Entry
	some := few[:0]
	for e := range s.byName.All() {
		if some = append(some, e); len(some) == len(few) {
			warmEntries(some)
			some = few[:0]
		}
	}
	warmEntries(some)
}

func warmEntries(entries []*Entry) {
	sum := 0
	for _, e := range entries {
		sum += len(e.Name) + int(e.Value.Kind())
	}
	warm.Keep(uint64(sum))
}

// Add adds an entry whose name is not in the set.
func (s *Set) Add(e *Entry) {
	s.byName.Add(e)
	if s.order != nil {
		s.order.Set(e)
	}
}

// Remove removes an entry.
func (s *Set) Remove(e *Entry) {
	s.byName.Remove(e)
	if s.order != nil {
		s.order.Delete(e)
	}
}

// Unordered yields every entry.
func (s *Set) Unordered() iter.Seq[*Entry] { return s.byName.All() }

// Collect appends the entries of a span to dst in order, until dst is most long.
func (s *Set) Collect(dst []*Entry, span Span, most int) []*Entry {
	if s.Len() == 0 {
		return dst
	}
	if s.order == nil {
		s.order = btree.NewBTreeGOptions(func(a, b *Entry) bool { return a.Name < b.Name }, btree.Options{NoLocks: true})
		for e := range s.byName.All() {
			s.order.Set(e)
		}
	}
	s.order.Ascend(&Entry{Name: span.From}, func(e *Entry) bool {
		if e.Name >= span.To {
			return false
		}
		dst = append(dst, e)
		return len(dst) < most
	})
	return dst
}
