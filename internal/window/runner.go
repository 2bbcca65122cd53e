package window

import (
	"encoding/binary"
	"errors"
	"iter"
	"strconv"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Runner runs a window in one turn at a time: Begin, then Arrive if there is an event, then Run, and Save. With
// Continue, the middle two can be repeated for the next event.
//
// Steps run in the order of their times, and only up to the horizon, before which nothing more can arrive.
// An event waits in the held map if it is past the horizon, or if earlier steps are still to run. The
// window's timer is only a number in the state, and the grain's one real timer is set for whatever must
// happen next. So the same loop serves log time, event time, and a flush that takes many turns.
type Runner struct {
	step   Step
	window Window
	timed  Timed   // nil if it has no timer
	check  Checker // nil if it takes every event
	quiet  bool
	action string
	clock  *app.EventTime // nil on log time

	arrival      Event // the turn's event, if it need not wait
	event, state []byte
}

// The stages of a step that a turn has left unfinished.
const (
	stageProcess = 1 + iota
	stageTimer
	stageFinish
)

const (
	heldMap   = "_held"
	pausedMap = "_paused" // the event of a paused step
	timerName = "window"

	// maxEvent leaves room for what is stored beside an event.
	maxEvent = limit.Value / 2
)

// NewRunner returns a runner for the window of an action. clock is nil unless the input has event time.
func NewRunner(w Window, output Output, action string, clock *app.EventTime, costs Costs) *Runner {
	r := &Runner{window: w, quiet: TraitsOf(w).QuietTimers, action: action, clock: clock}
	r.timed, _ = w.(Timed)
	r.check, _ = w.(Checker)
	r.step.output, r.step.costs = output, costs
	for i := range r.step.queues {
		r.step.queues[i] = Queue{step: &r.step, name: "_queue" + strconv.Itoa(i), buffer: make([]byte, 0, 2*blockBytes)}
	}
	return r
}

// Step returns the step that the runner hands to its window.
func (r *Runner) Step() *Step { return &r.step }

// Begin loads the partition.
func (r *Runner) Begin(t *turn.Turn) {
	r.step.turn, r.step.work, r.arrival = t, 0, Event{}
	r.step.load(value.Raw(t.Value()))
}

// Arrival is an event on its way to the window.
type Arrival struct {
	Clock   int64 // its place in time
	Seen    int64 // how far event time is known to have come; never after Clock
	Time    int64 // its own time
	Headers wire.Headers
	Row     schema.Row // nil if a filter has dropped it: it then only moves the clock
}

// Arrive takes the turn's event. An error says why it must become a dead letter.
func (r *Runner) Arrive(a *Arrival) error {
	vars := &r.step.vars
	if err := r.observe(a); err != nil || a.Row == nil {
		return err
	}
	r.event = appendEvent(r.event[:0], a.Clock, a.Time, a.Headers, a.Row)
	e := Event{Time: a.Time, data: wire.View(r.event)}
	if len(e.data) > maxEvent {
		return limit.Check("an event that a query reads", len(e.data), maxEvent)
	}
	if r.check != nil {
		if err := r.check.Check(e); err != nil {
			return err
		}
	}
	if a.Clock <= vars[varHorizon] && vars[varHeld] == never {
		r.arrival = e
	} else {
		r.hold(e)
	}
	return nil
}

func heldKey(time, number int64) string {
	b := binary.BigEndian.AppendUint64(make([]byte, 0, 16), schema.Rank(value.Int(time)))
	return wire.View(binary.BigEndian.AppendUint64(b, uint64(number)))
}

func (r *Runner) hold(e Event) {
	vars := &r.step.vars
	vars[varArrivals]++
	vars[varHeld] = min(vars[varHeld], e.Arrived())
	r.step.turn.Map(heldMap).Put(heldKey(e.Arrived(), vars[varArrivals]), e.Value())
}

// release takes the first event that waits.
func (r *Runner) release() (first Event) {
	vars, held := &r.step.vars, r.step.turn.Map(heldMap)
	from := heldKey(vars[varHeld], 0)
	vars[varHeld] = never
	for key, v := range held.Range(from, "") {
		e, _ := EventOf(v)
		if first.data != "" {
			vars[varHeld] = e.Arrived()
			break
		}
		first = e
		held.Delete(key)
	}
	return first
}

// Run runs the steps that are due, as far as one turn may.
func (r *Runner) Run() error {
	r.advance()
	due, err := r.runSteps()
	if err != nil {
		return err
	}
	if r.arrival.data != "" {
		r.hold(r.arrival)
	}
	r.arm(due)
	r.tidy()
	return nil
}

// Continue gets ready for another event, and reports whether the turn has room for one.
func (r *Runner) Continue() bool {
	s := &r.step
	if s.vars[varStage] != 0 || s.work > s.costs.Turn/16 {
		return false
	}
	r.arrival = Event{}
	for i := range s.queues {
		s.queues[i].rewind()
	}
	return true
}

// runSteps reports whether it had to leave any for the next turn.
func (r *Runner) runSteps() (due bool, err error) {
	s, vars := &r.step, &r.step.vars
	if stage := vars[varStage]; stage != 0 {
		paused := s.turn.Map(pausedMap)
		e, _ := EventOf(paused.Get(""))
		paused.Delete("")
		err = r.runStep(stage, e, true)
	}
	for err == nil && vars[varStage] == 0 {
		next := vars[varHeld]
		if r.arrival.data != "" {
			next = r.arrival.Arrived()
		}
		if min(next, vars[varTimer]) > vars[varHorizon] && !r.passIdleTime() {
			return false, nil
		}
		switch {
		case s.spent():
			return true, nil
		case vars[varTimer] <= next:
			vars[varNow], vars[varTimer] = vars[varTimer], never
			err = r.runStep(stageTimer, Event{}, false)
		case r.arrival.data != "":
			e := r.arrival
			vars[varNow], r.arrival = next, Event{}
			err = r.runStep(stageProcess, e, false)
		default:
			vars[varNow] = next
			err = r.runStep(stageProcess, r.release(), false)
		}
	}
	return true, err
}

func (r *Runner) runStep(stage int64, e Event, resumed bool) (err error) {
	s := &r.step
	s.paused, s.resumed = false, resumed
	switch {
	case stage == stageProcess:
		err = r.window.Process(s, e)
	case stage == stageTimer && r.timed == nil:
		err = errNoTimer
	case stage == stageTimer:
		err = r.timed.Timer(s)
	}
	switch {
	case err != nil:
		return r.blame(err, e)
	case s.paused && stage == stageProcess:
		s.turn.Map(pausedMap).Put("", e.Value())
		fallthrough
	case s.paused:
		s.output.Suspend()
	default:
		if s.output.Finish(); s.paused {
			stage = stageFinish
		} else {
			stage = 0
		}
	}
	s.vars[varStage] = stage
	s.work += s.costs.Signal / 2
	return nil
}

var errNoTimer = errors.New("the window set a timer, but has no Timer method")

// blame keeps a rejection from making a dead letter of a message other than the step's own event.
func (r *Runner) blame(err error, e Event) error {
	if e.data != "" && !r.step.turn.ByTimer() && e.data == wire.View(r.event) {
		return err
	}
	return errors.New(err.Error())
}

// tidy forgets the times that are no longer needed.
func (r *Runner) tidy() {
	vars := &r.step.vars
	if vars[varStage] == 0 {
		vars[varNow] = blank[varNow]
	}
	if r.timed == nil || r.clock == nil {
		r.forgetClock()
	}
}

// Save stores the partition.
func (r *Runner) Save() {
	s := &r.step
	r.state = s.append(r.state[:0])
	switch {
	case len(r.state) > 1:
		s.turn.SetValue(value.SharedBytes(wire.View(r.state)))
	case s.turn.Value().Exists():
		s.turn.SetValue(value.Value{})
	}
}

// Find yields the events in the window, and changes nothing.
func (r *Runner) Find() iter.Seq[Event] {
	vars := &r.step.vars
	vars[varNow] = vars[varHorizon]
	if r.clock == nil {
		vars[varNow] = max(vars[varNow], r.step.turn.At())
	}
	return r.window.Find(&r.step)
}
