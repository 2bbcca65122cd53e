package window

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/internal/value"
)

const (
	// quietDelay is the least time, in milliseconds, between the turns that only run quiet timers.
	quietDelay = 1000
	// spareIdleSteps ends the flush of a quiet partition whose window would set timers for ever.
	spareIdleSteps = 10_000
)

func (r *Runner) onEventTime() bool { return r.clock != nil && r.timed != nil }

// observe moves the horizon for an arrival. On log time it moves a late one up to the horizon instead.
func (r *Runner) observe(a *Arrival) error {
	vars := &r.step.vars
	if !r.onEventTime() {
		a.Clock = max(a.Clock, vars[varHorizon])
		vars[varHorizon], vars[varSeen] = a.Clock, a.Seen
		return nil
	}
	if a.Clock < vars[varHorizon] && a.Row != nil {
		return fmt.Errorf("the event is too late: its time is %s, and its partition's window has closed up to %s; a longer max_lateness or idle_timeout would have let it in",
			showTime(a.Clock), showTime(vars[varHorizon]))
	}
	vars[varSeen], vars[varHeard], vars[varIdleSteps] = max(vars[varSeen], a.Seen), r.step.turn.At(), 0
	if r.clock.Settle == 0 {
		r.settle(vars[varSeen])
	} else if vars[varMarkDue] == never {
		r.mark()
	}
	return nil
}

func showTime(ms int64) string {
	return fmt.Sprintf("%s (%d)", time.UnixMilli(ms).UTC().Format(time.RFC3339Nano), ms)
}

func (r *Runner) settle(seen int64) {
	r.step.vars[varHorizon] = max(r.step.vars[varHorizon], seen-r.clock.Lateness)
}

func (r *Runner) mark() {
	vars := &r.step.vars
	vars[varMark], vars[varMarkDue] = vars[varSeen], r.step.turn.At()+r.clock.Settle
}

// advance moves the horizon for the passing of log time.
func (r *Runner) advance() {
	vars, at := &r.step.vars, r.step.turn.At()
	switch {
	case r.clock == nil:
		vars[varHorizon] = max(vars[varHorizon], at)
	case vars[varMarkDue] <= at:
		r.settle(vars[varMark])
		if vars[varMark] < vars[varSeen] {
			r.mark()
		} else {
			vars[varMark], vars[varMarkDue] = blank[varMark], blank[varMarkDue]
		}
	}
}

// idleStep returns the event time of the next step that a quiet partition has a reason to run, and the log
// time at which it may. Quiet timers are no reason: left alone, they keep the window right for a next event.
func (r *Runner) idleStep() (step, at int64) {
	vars := &r.step.vars
	if step = vars[varHeld]; !r.quiet && vars[varIdleSteps] < vars[varArrivals]+spareIdleSteps {
		step = min(step, vars[varTimer])
	}
	if step == never {
		return never, never
	}
	at = vars[varHeard] + r.clock.Idle
	// Event times that are ahead of the log's are not wall-clock times, and waiting for them is no use.
	if patience := r.clock.Patience; patience > 0 && vars[varSeen] <= vars[varHeard]+patience {
		at = max(at, step+patience)
	}
	return step, at
}

// passIdleTime moves the horizon of a quiet partition to its next step, and reports whether it did.
func (r *Runner) passIdleTime() bool {
	if !r.onEventTime() {
		return false
	}
	step, at := r.idleStep()
	if at > r.step.turn.At() {
		return false
	}
	r.step.vars[varHorizon] = step
	r.step.vars[varIdleSteps]++
	return true
}

// arm sets the grain's timer. One that is set too early stays: an empty turn costs less than moving it
// for each event.
func (r *Runner) arm(stepsDue bool) {
	vars, t := &r.step.vars, r.step.turn
	armed, isArmed := t.TimerDue(timerName)
	wake := vars[varTimer]
	switch {
	case stepsDue:
		wake = t.At()
	case r.onEventTime():
		_, wake = r.idleStep()
		wake = min(wake, vars[varMarkDue])
	case r.quiet && wake != never && isArmed:
		return
	case r.quiet:
		wake = max(wake, t.At()+quietDelay)
	}
	switch {
	case wake == never && isArmed:
		t.CancelTimer(timerName)
	case wake != never && (!isArmed || wake < armed):
		t.SetTimer(timerName, wake, 0, r.action, value.Value{})
	}
}

// forgetClock drops the times that a partition on log time no longer needs, so that an empty one is gone.
func (r *Runner) forgetClock() {
	vars := &r.step.vars
	if vars[varStage] != 0 || vars[varHeld] != never {
		return
	}
	vars[varArrivals], vars[varSeen] = 0, blank[varSeen]
	if r.timed == nil || vars[varTimer] == never && [Slots]int64(vars[:Slots]) == [Slots]int64{} {
		vars[varHorizon] = blank[varHorizon]
	}
}

// Seen returns how far event time is known to have come. In the flush of a quiet partition, Now is past it.
func Seen(s *Step) int64 { return min(s.vars[varSeen], s.Now()) }
