package window

import (
	"encoding/binary"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Event is an event in a window. It and its fields are valid until the window's method returns; to keep
// it, push it on a Queue or store its Value.
type Event struct {
	// Time is what its row will carry, in Unix milliseconds. A stored event comes back with its first Time.
	Time int64
	data string // when it arrived, its own time less that, its headers, its cells
}

func appendEvent(b []byte, arrived, time int64, headers wire.Headers, row schema.Row) []byte {
	b = wire.AppendUint(b, uint64(arrived))
	b = wire.AppendString(binary.AppendVarint(b, time-arrived), string(headers))
	for _, cell := range row {
		b = wire.AppendValue(b, cell)
	}
	return b
}

func loadEvent(data string) Event {
	e := Event{data: data}
	_, e.Time, _ = e.open()
	return e
}

// open returns the event's times, and a reader of the rest.
func (e Event) open() (arrived, time int64, r wire.Reader) {
	r = wire.NewReader(e.data)
	arrived = int64(r.Uint())
	zigzag := r.Uint()
	return arrived, arrived + (int64(zigzag>>1) ^ -int64(zigzag&1)), r
}

// Arrived returns the query's clock when the event reached the window.
func (e Event) Arrived() int64 {
	r := wire.NewReader(e.data)
	return int64(r.Uint())
}

// Value returns the event in a form that a Map can hold.
func (e Event) Value() value.Value { return value.SharedBytes(e.data) }

// EventOf undoes Event.Value. It reports false for an absent value.
func EventOf(v value.Value) (Event, bool) {
	if !v.Exists() {
		return Event{}, false
	}
	return loadEvent(value.Raw(v)), true
}

// Cell returns the field at a position in e's schema.
func Cell(e Event, index int) value.Value {
	_, _, r := e.open()
	for range index + 1 {
		r.Text()
	}
	return r.Value()
}

// Unpack fills row with e's fields, and returns what else it came with.
func Unpack(e Event, row schema.Row) (arrived, time int64, headers wire.Headers) {
	arrived, time, r := e.open()
	headers = wire.Headers(r.Text())
	for i := range row {
		row[i] = r.Value()
	}
	return arrived, time, headers
}
