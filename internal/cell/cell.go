// Package cell lays a grain out as one ordered set of named values, its cells. Runners build maps, lists
// and timers from cells, and the server stores cells without knowing what they mean.
//
//	""                  the Head
//	k name              a list's Bounds
//	l len name chunk    up to ChunkItems items of a list; a large item adds its slot to this name
//	m len name key      an entry of a map
//	n name              the length of a map
//	r id                the caller of a deferred reply
//	t name              a timer, except the earliest, which is in the head
//	u due name          the same timer again, in order of time
package cell

import (
	"encoding/binary"

	"github.com/grainmill/grainmill/internal/wire"
)

// Span is the cells from From up to, and not including, To.
type Span struct{ From, To string }

// Contains reports whether the span includes the name.
func (s Span) Contains(name string) bool { return s.From <= name && name < s.To }

// Spans of a grain.
var (
	All         = Span{"", "\xff"}
	HeadOnly    = Span{"", "\x00"}
	Collections = Span{"k", "o"}
	Lists       = Span{"k", "l"} // one cell for each
	Maps        = Span{"n", "o"} // likewise
	Timers      = Span{"t", "u"}
	TimerOrder  = Span{"u", "v"}
)

// MapEntry appends the name of a map's entry.
func MapEntry(b []byte, mapName, key string) []byte {
	return append(wire.AppendString(append(b, 'm'), mapName), key...)
}

// MapSpan returns the entries of a map from one key up to another; an empty to means the end.
// It also returns how many bytes of an entry's name come before its key.
func MapSpan(mapName, from, to string) (span Span, prefix int) {
	start := string(MapEntry(nil, mapName, ""))
	span = Span{From: start + from, To: start + to}
	if to == "" {
		span.To = PrefixEnd(start)
	}
	return span, len(start)
}

// MapLen appends the name of a map's length.
func MapLen(b []byte, mapName string) []byte { return append(append(b, 'n'), mapName...) }

// Deferred appends the name of a deferred reply's caller.
func Deferred(b []byte, ref string) []byte { return append(append(b, 'r'), ref...) }

// TimerByName appends the name of a timer's cell.
func TimerByName(b []byte, name string) []byte { return append(append(b, 't'), name...) }

// TimerByDue appends the name of a timer's place in the order of time.
func TimerByDue(b []byte, t *Timer) []byte {
	return append(AppendOrdered(append(b, 'u'), t.Due), t.Name...)
}

// TimerName returns the timer's name from a cell that TimerByDue named.
func TimerName(byDue string) string { return byDue[9:] }

// AppendOrdered appends n in 8 bytes that sort as the numbers do.
func AppendOrdered(b []byte, n int64) []byte {
	return binary.BigEndian.AppendUint64(b, uint64(n)^1<<63)
}

// Ordered reads what AppendOrdered wrote.
func Ordered(b []byte) int64 { return int64(binary.BigEndian.Uint64(b) ^ 1<<63) }

// PrefixEnd returns the first string after all that start with prefix, or "" if there is none.
func PrefixEnd(prefix string) string {
	for i := len(prefix) - 1; i >= 0; i-- {
		if prefix[i] != 0xff {
			return prefix[:i] + string([]byte{prefix[i] + 1})
		}
	}
	return ""
}
