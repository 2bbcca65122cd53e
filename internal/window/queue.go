package window

import (
	"encoding/binary"
	"iter"

	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// blockBytes is the size at which a queue's newest events leave the grain's value for a block of their own.
const blockBytes = 384

// Queue holds events, first in and first out, and may be far larger than memory. A push or a pop costs
// the same at any length.
type Queue struct {
	// A grain's list would cost each event several cell writes. Here the newest events and the bounds ride
	// in the grain's value, which the turn writes anyway, and a block is written once and deleted once.
	step       *Step
	name       string
	length     int
	first, end uint64 // the numbers of the blocks
	popped     int    // bytes of the first block
	block      string // the first block, once it has been read
	newest     []byte // only appended to within a step, since events point into it
	buffer     []byte
}

func (q *Queue) blocks() turn.Map { return q.step.turn.Map(q.name) }

func blockKey(n uint64) string { return string(binary.BigEndian.AppendUint64(make([]byte, 0, 8), n)) }

// Len returns the number of events.
func (q *Queue) Len() int { return q.length }

// Push adds an event at the back.
func (q *Queue) Push(e Event) {
	q.length++
	q.step.work += len(e.data)
	if q.newest = wire.AppendString(q.newest, e.data); len(q.newest) >= blockBytes {
		q.blocks().Put(blockKey(q.end), value.SharedBytes(wire.View(q.newest)))
		q.end, q.newest = q.end+1, q.newest[len(q.newest):]
	}
}

// front returns the bytes that start with the oldest event.
func (q *Queue) front() string {
	if q.length == 0 {
		panic("the queue is empty")
	}
	if q.first == q.end {
		return wire.View(q.newest)
	}
	if q.block == "" {
		q.block = value.Raw(q.blocks().Get(blockKey(q.first)))
	}
	return q.block[q.popped:]
}

// Front returns the oldest event. The queue must not be empty.
func (q *Queue) Front() Event {
	r := wire.NewReader(q.front())
	return loadEvent(r.Text())
}

// Pop removes and returns the oldest event. The queue must not be empty.
func (q *Queue) Pop() Event {
	r := wire.NewReader(q.front())
	e, left := loadEvent(r.Text()), len(r.Rest())
	q.length--
	switch {
	case q.first == q.end:
		q.newest = q.newest[len(q.newest)-left:]
	case left > 0:
		q.popped = len(q.block) - left
	default:
		q.blocks().Delete(blockKey(q.first))
		q.first, q.popped, q.block = q.first+1, 0, ""
	}
	return e
}

// Clear removes every event, with no signal.
func (q *Queue) Clear() {
	if q.first < q.end {
		q.blocks().DeleteRange("", "")
	}
	q.length, q.first, q.popped, q.block, q.newest = 0, q.end, 0, "", q.newest[len(q.newest):]
}

// All yields the events, oldest first. The loop must not change the queue.
func (q *Queue) All() iter.Seq[Event] {
	return func(yield func(Event) bool) {
		for n, skip := q.first, q.popped; n <= q.end; n, skip = n+1, 0 {
			block := wire.View(q.newest)
			if n < q.end {
				block = value.Raw(q.blocks().Get(blockKey(n)))
			}
			for r := wire.NewReader(block[skip:]); r.More(); {
				if !yield(loadEvent(r.Text())) {
					return
				}
			}
		}
	}
}

// rewind moves the newest events back to the start of the buffer once they near its end. No event may be in use.
func (q *Queue) rewind() {
	if cap(q.newest) < blockBytes+blockBytes/2 {
		q.newest = append(q.buffer, q.newest...)
	}
}

func (q *Queue) load(r *wire.Reader, saved bool) {
	q.length, q.first, q.end, q.popped, q.block, q.newest = 0, 0, 0, 0, "", q.buffer
	if saved {
		q.length, q.first, q.end, q.popped = r.Int(), r.Uint(), r.Uint(), r.Int()
		q.newest = append(q.buffer, r.Text()...)
	}
}

func (q *Queue) append(b []byte) []byte {
	for _, n := range [...]uint64{uint64(q.length), q.first, q.end, uint64(q.popped)} {
		b = wire.AppendUint(b, n)
	}
	return wire.AppendString(b, wire.View(q.newest))
}
