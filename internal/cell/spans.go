package cell

import (
	"slices"
	"sort"
)

// Spans is a set of names, as spans that are in order and do not touch.
type Spans []Span

// Locate reports whether name is in the set, and the next name at which that changes.
func (s Spans) Locate(name string) (inside bool, until string) {
	i := sort.Search(len(s), func(i int) bool { return name < s[i].To })
	switch {
	case i == len(s):
		return false, All.To
	case s[i].From <= name:
		return true, s[i].To
	}
	return false, s[i].From
}

// Add returns the set with the span's names in it. It may reuse the memory of s.
func (s Spans) Add(span Span) Spans {
	if span.From >= span.To {
		return s
	}
	first := sort.Search(len(s), func(i int) bool { return span.From <= s[i].To })
	end := sort.Search(len(s), func(i int) bool { return span.To < s[i].From })
	if first < end {
		span = Span{From: min(span.From, s[first].From), To: max(span.To, s[end-1].To)}
	}
	return slices.Replace(s, first, end, span)
}
