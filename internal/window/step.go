package window

import (
	"log/slog"
	"math"
	"math/bits"
	"strings"

	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// How many slots and queues a partition has.
const (
	Slots  = 8
	Queues = 3
)

// never is the time of what is not going to happen, and longAgo of what has not happened yet.
const (
	never   = math.MaxInt64
	longAgo = math.MinInt64
)

// Step is one arrival, or one firing of the timer, in one partition. Through it a window reads and
// changes that partition's state, which is saved for it, and signals what enters and leaves. A query with
// aggregates gives one row for each group at the end of the step.
type Step struct {
	turn   *turn.Turn
	output Output
	costs  Costs
	work   int // of this turn, in bytes that it may write

	paused, resumed bool

	vars   [varCount]int64
	queues [Queues]Queue
}

// The numbers that a partition saves. Their order is part of the data format.
const (
	varNow       = Slots + iota // of the present step
	varTimer                    // when the window wants it
	varHorizon                  // no step is yet to come before this
	varStage                    // of a step that goes on in the next turn
	varHeld                     // the time of the first event that waits
	varArrivals                 // the number of events that have had to wait
	varSeen                     // the greatest event time so far
	varHeard                    // the log time of the last arrival
	varMark                     // an event time that will count as settled
	varMarkDue                  // at this log time
	varIdleSteps                // timers fired since the partition went quiet
	varCount
)

// blank is the state of a partition that has saved nothing.
var blank = [varCount]int64{
	varNow: longAgo, varTimer: never, varHorizon: longAgo, varHeld: never, varSeen: longAgo, varMarkDue: never,
}

// Signal is what a window says of an event.
type Signal uint8

// The parts of a signal.
const (
	Adds Signal = 1 << iota
	Removes
	CurrentRow
	ExpiredRow
)

// Output is the rest of the query.
type Output interface {
	Signal(kind Signal, e Event)
	Reset()
	// Suspend is called when a step goes on in the next turn.
	Suspend()
	// Finish ends a step. If Step.Pause tells it to stop, it is called again in the next turn.
	Finish()
	// Load and Append carry its state in the grain's value.
	Load(saved string)
	Append(b []byte) []byte
}

// Costs estimate what a turn writes, so that it stays well below the limit.
type Costs struct {
	Signal, Byte int // of each signal, and of each byte of its event
	Turn         int // the share of one turn
}

// Now returns the query's clock in Unix milliseconds: the event's time in the log or in its time_field,
// or the time that the timer was set for. In a window that has a Timer method it never goes back.
func (s *Step) Now() int64 { return s.vars[varNow] }

// Logger returns a logger that names the query and the partition.
func (s *Step) Logger() *slog.Logger { return s.turn.Logger() }

// Slot returns one of the partition's saved numbers, which are zero at first. A partition whose slots are
// zero, whose queues and maps are empty and whose timer is not set takes no space.
func (s *Step) Slot(index int) *int64 { return &s.vars[:Slots][index] }

// Queue returns one of the partition's queues.
func (s *Step) Queue(index int) *Queue { return &s.queues[index] }

// Map returns the partition's ordered map of that name. Names that start with _ are the query's own.
func (s *Step) Map(name string) turn.Map {
	if strings.HasPrefix(name, "_") {
		panic("the name of a window's map cannot start with _")
	}
	return s.turn.Map(name)
}

// SetTimer asks for the window's Timer method to run at a time after Now, in place of any earlier request.
// It runs before an event of the same millisecond.
func (s *Step) SetTimer(at int64) { s.vars[varTimer] = max(at, s.Now()+1) }

// CancelTimer withdraws the request.
func (s *Step) CancelTimer() { s.vars[varTimer] = never }

// TimerSet reports whether the timer is yet to fire.
func (s *Step) TimerSet() bool { return s.vars[varTimer] != never }

// TimerOverdue reports, in Find, whether a quiet timer should have fired by Now.
func (s *Step) TimerOverdue() bool { return s.vars[varTimer] <= s.Now() }

func (s *Step) signal(kind Signal, e Event) {
	s.work += s.costs.Signal + s.costs.Byte*len(e.data)
	s.output.Signal(kind, e)
}

// Enter adds e to the aggregates and gives a current row.
func (s *Step) Enter(e Event) { s.signal(Adds|CurrentRow, e) }

// Expire takes an event that has entered out of the aggregates, and gives an expired row that carries Now.
func (s *Step) Expire(e Event) { s.ExpireAs(e, s.Now()) }

// ExpireAs is Expire for a row that carries another time.
func (s *Step) ExpireAs(e Event, time int64) {
	e.Time = time
	s.signal(Removes|ExpiredRow, e)
}

// Forget takes an event that has entered out of the aggregates, and gives no row.
func (s *Step) Forget(e Event) { s.signal(Removes, e) }

// Discard gives an expired row for an event that never entered.
func (s *Step) Discard(e Event) {
	e.Time = s.Now()
	s.signal(ExpiredRow, e)
}

// Reset empties the aggregates of every group, as if each event had been forgotten.
func (s *Step) Reset() { s.output.Reset() }

// Pause lets a step of any size be spread over turns. Call it before each round of a loop that may be
// long. If it reports true, return nil at once: the method will be called again, with the same event and
// the same Now, and nothing else will have touched the partition.
func (s *Step) Pause() bool {
	s.paused = s.spent()
	s.work += s.costs.Signal / 2
	return s.paused
}

// Resumed reports whether this call continues a step that paused.
func (s *Step) Resumed() bool { return s.resumed }

func (s *Step) spent() bool { return s.work >= s.costs.Turn }

// Spend counts bytes that s's output writes apart from any signal.
func Spend(s *Step, bytes int) { s.work += bytes }

// load reads the grain's value: a mask of what differs from blank, those numbers and queues, and then the
// output's state.
func (s *Step) load(saved string) {
	r := wire.NewReader(saved)
	mask := r.Uint()
	s.vars = blank
	for rest := mask >> Queues; rest != 0; rest &= rest - 1 {
		s.vars[bits.TrailingZeros64(rest)] = int64(r.Uint())
	}
	for i := range s.queues {
		s.queues[i].load(&r, mask&(1<<i) != 0)
	}
	s.output.Load(r.Rest())
}

func (s *Step) append(b []byte) []byte {
	var mask uint64
	for i := range s.vars {
		if s.vars[i] != blank[i] {
			mask |= 1 << (Queues + i)
		}
	}
	for i := range s.queues {
		if s.queues[i].length > 0 {
			mask |= 1 << i
		}
	}
	b = wire.AppendUint(b, mask)
	for rest := mask >> Queues; rest != 0; rest &= rest - 1 {
		b = wire.AppendUint(b, uint64(s.vars[bits.TrailingZeros64(rest)]))
	}
	for i := range s.queues {
		if s.queues[i].length > 0 {
			b = s.queues[i].append(b)
		}
	}
	return s.output.Append(b)
}
