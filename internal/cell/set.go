package cell

import (
	"iter"
	"maps"
	"strings"

	"github.com/tidwall/btree"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Entry is a cell in memory.
type Entry struct {
	Name  string
	Value value.Value
	Dirty bool
}

// NewEntry returns an entry with a copy of the name. A short one lies beside it, which spares a lookup a cache miss.
func NewEntry(name string) *Entry {
	const short = 24
	if len(name) > short {
		return &Entry{Name: strings.Clone(name)}
	}
	both := new(struct {
		name [short]byte
		Entry
	})
	both.Name = wire.View(both.name[:copy(both.name[:], name)])
	return &both.Entry
}

// Set holds entries by name. Most sets are never walked in order, so the order is only kept from the
// first walk on. The zero Set is empty.
type Set struct {
	byName map[string]*Entry
	order  *btree.BTreeG[*Entry]
}

// Len returns the number of entries.
func (s *Set) Len() int { return len(s.byName) }

// Find returns the entry of that name, or nil.
func (s *Set) Find(name string) *Entry { return s.byName[name] }

// Add adds an entry whose name is not in the set.
func (s *Set) Add(e *Entry) {
	if s.byName == nil {
		s.byName = map[string]*Entry{}
	}
	s.byName[e.Name] = e
	if s.order != nil {
		s.order.Set(e)
	}
}

// Remove removes an entry.
func (s *Set) Remove(e *Entry) {
	delete(s.byName, e.Name)
	if s.order != nil {
		s.order.Delete(e)
	}
}

// Unordered yields every entry.
func (s *Set) Unordered() iter.Seq[*Entry] { return maps.Values(s.byName) }

// Collect appends the entries of a span to dst in order, until dst is most long.
func (s *Set) Collect(dst []*Entry, span Span, most int) []*Entry {
	if len(s.byName) == 0 {
		return dst
	}
	if s.order == nil {
		s.order = btree.NewBTreeGOptions(func(a, b *Entry) bool { return a.Name < b.Name }, btree.Options{NoLocks: true})
		for _, e := range s.byName {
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
