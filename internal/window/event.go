package window

import (
	"encoding/binary"
	"math"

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
		b = appendCell(b, cell)
	}
	return b
}

// A cell starts with one of these tags. That of text or JSON also has twice its length added.
const (
	tagNull = iota
	tagInt
	tagFloat
	tagText
	tagJSON
)

// appendCell is shorter than a value's stored form, since a window writes and copies each event many times.
func appendCell(b []byte, cell value.Value) []byte {
	tag := uint64(tagJSON)
	switch cell.Kind() {
	case value.KindAbsent:
		return append(b, tagNull)
	case value.KindInt:
		return binary.AppendVarint(append(b, tagInt), cell.Int())
	case value.KindFloat:
		return wire.AppendFixed(append(b, tagFloat), math.Float64bits(cell.Float()))
	case value.KindText:
		tag = tagText
	}
	text := value.Raw(cell)
	return append(wire.AppendUint(b, tag+2*uint64(len(text))), text...)
}

func readCell(r *wire.Reader) value.Value {
	switch tag := r.Uint(); {
	case tag == tagNull:
		return value.Value{}
	case tag == tagInt:
		return value.Int(readSigned(r))
	case tag == tagFloat:
		return value.Float(math.Float64frombits(r.Fixed()))
	case tag%2 == tagText%2:
		return value.Text(r.Take((tag - tagText) / 2))
	default:
		return value.FromValidJSON(r.Take((tag - tagJSON) / 2))
	}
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
	time = arrived + readSigned(&r)
	return arrived, time, r
}

func readSigned(r *wire.Reader) int64 {
	zigzag := r.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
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
	r.Text()
	for range index {
		readCell(&r)
	}
	return readCell(&r)
}

// Unpack fills row with e's fields, and returns what else it came with.
func Unpack(e Event, row schema.Row) (arrived, time int64, headers wire.Headers) {
	arrived, time, r := e.open()
	headers = wire.Headers(r.Text())
	for i := range row {
		row[i] = readCell(&r)
	}
	return arrived, time, headers
}
