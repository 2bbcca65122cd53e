package cell

import (
	"math"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Never is the time of something that is not going to happen.
const Never int64 = math.MaxInt64

// Head is the cell that every stored grain has. A grain with a value and one timer has no other.
// Times are in Unix milliseconds.
type Head struct {
	Value   value.Value
	First   *Timer // the earliest timer
	Written int64  // when a handler or a client last wrote
	Wake    int64  // the grain's entry in its table's wake index, or Never
	Parts   uint32 // maps, lists and named timers
	Holds   uint32 // one-shot timers, calls and deferred replies: while there are any, ttl spares it
	Later   uint32 // timers besides First
}

// Timer is a named timer, or the time-out of a call. It does not change once made.
type Timer struct {
	Name    string
	Due     int64
	Every   int64 // its period in milliseconds, or 0
	Action  uint32
	ID      wire.ID
	Payload value.Value
}

// Exists reports whether the grain has anything that a client could see.
func (h *Head) Exists() bool { return h.Value.Exists() || h.Parts > 0 }

const (
	headCounts = 1 << iota
	headWake
	headTimer
)

// Append appends the head's stored form, which is empty if there is nothing to keep.
func (h *Head) Append(b []byte) []byte {
	if !h.Exists() && h.Holds == 0 {
		return b
	}
	start := len(b)
	b = wire.AppendUint(append(b, 0), uint64(h.Written))
	if h.Parts|h.Holds|h.Later != 0 {
		b[start] |= headCounts
		b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, uint64(h.Parts)), uint64(h.Holds)), uint64(h.Later))
	}
	if h.Wake != Never {
		b[start] |= headWake
		b = wire.AppendUint(b, uint64(h.Wake))
	}
	if h.First != nil {
		b[start] |= headTimer
		b = h.First.Append(b)
	}
	return value.Append(b, h.Value)
}

// ParseHead reads a stored head, sharing its memory.
func ParseHead(stored string) Head {
	h := Head{Wake: Never}
	if stored == "" {
		return h
	}
	r := wire.NewReader(stored)
	flags := r.Byte()
	h.Written = int64(r.Uint())
	if flags&headCounts != 0 {
		h.Parts, h.Holds, h.Later = r.Uint32(), r.Uint32(), r.Uint32()
	}
	if flags&headWake != 0 {
		h.Wake = int64(r.Uint())
	}
	if flags&headTimer != 0 {
		h.First = readTimer(&r)
	}
	h.Value = value.Load(r.Rest())
	return h
}

// Append appends the timer's stored form.
func (t *Timer) Append(b []byte) []byte {
	b = wire.AppendUint(wire.AppendUint(wire.AppendString(b, t.Name), uint64(t.Due)), uint64(t.Every))
	return wire.AppendValue(wire.AppendID(wire.AppendUint(b, uint64(t.Action)), t.ID), t.Payload)
}

// ParseTimer reads a stored timer, sharing its memory.
func ParseTimer(stored string) *Timer {
	r := wire.NewReader(stored)
	return readTimer(&r)
}

func readTimer(r *wire.Reader) *Timer {
	return &Timer{Name: r.Text(), Due: int64(r.Uint()), Every: int64(r.Uint()), Action: r.Uint32(), ID: r.ID(), Payload: r.Value()}
}

// Before reports whether t fires before u.
func (t *Timer) Before(u *Timer) bool { return t.Due < u.Due || t.Due == u.Due && t.Name < u.Name }

// CallPrefix starts the name of a call's time-out. A handler's own timer cannot have such a name.
const CallPrefix = "\x00"

// IsCall reports whether t is the time-out of a call.
func (t *Timer) IsCall() bool { return t.Name != "" && t.Name[0] == CallPrefix[0] }

// HasCells reports whether the grain has any cell besides its head.
func (h *Head) HasCells() bool {
	parts, holds := h.Parts, h.Holds
	if t := h.First; t != nil {
		if !t.IsCall() {
			parts--
		}
		if t.Every == 0 {
			holds--
		}
	}
	return parts|holds|h.Later != 0
}
