package turn

import (
	"errors"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Timers are grain state, and the runner fires them: before an event, all that are due by its time.
// The dispatcher could not, since one job may both set a timer and hold the events that follow it. The
// dispatcher only knows each grain's next wake, and sends a tick if no event comes by then.

// SetTimer sets or replaces a named timer for an action of the grain's own table. Due is in Unix
// milliseconds, and no earlier than the turn; a period, if not 0, repeats it.
func (t *Turn) SetTimer(name string, due, period int64, action string, v value.Value) {
	checkTimerName(name)
	checkSize("the payload", len(value.Raw(v)), limit.Value)
	timer := &cell.Timer{
		Name: strings.Clone(name), Due: min(max(due, t.msg.At), cell.Never-1), Every: period,
		Action: t.findAction(t.table.Name, action).ID, ID: t.child(), Payload: value.Clone(v),
	}
	t.removeTimer(name)
	t.addTimer(timer)
	t.written()
}

// CancelTimer removes a named timer, if it is set.
func (t *Turn) CancelTimer(name string) {
	checkTimerName(name)
	t.removeTimer(name)
}

// TimerDue returns when a named timer is due, if it is set.
func (t *Turn) TimerDue(name string) (due int64, ok bool) {
	if timer := t.findTimer(name); timer != nil {
		return timer.Due, true
	}
	return 0, false
}

// ByTimer reports whether a timer caused this turn.
func (t *Turn) ByTimer() bool { return t.byTimer }

func checkTimerName(name string) {
	checkName("timer", name)
	if strings.HasPrefix(name, cell.CallPrefix) {
		must(errors.New("the name of a timer cannot start with a NUL"))
	}
}

func (t *Turn) findTimer(name string) *cell.Timer {
	head := &t.state.head
	if head.First != nil && head.First.Name == name {
		return head.First
	}
	if head.Later == 0 {
		return nil
	}
	if stored := t.get(cell.TimerByName(t.name[:0], name)); stored.Exists() {
		return cell.ParseTimer(stored.Text())
	}
	return nil
}

// countTimer adds a timer to the head's counts, or with by = -1 takes it out.
func (t *Turn) countTimer(timer *cell.Timer, by int32) {
	head := &t.state.head
	if !timer.IsCall() {
		head.Parts += uint32(by)
	}
	if timer.Every == 0 {
		head.Holds += uint32(by)
	}
	t.touched = true
}

func (t *Turn) addTimer(timer *cell.Timer) {
	t.countTimer(timer, 1)
	head := &t.state.head
	if head.First == nil || timer.Before(head.First) {
		head.First, timer = timer, head.First
	}
	if timer != nil {
		t.put(cell.TimerByName(t.name[:0], timer.Name), value.Text(wire.View(timer.Append(nil))))
		t.put(cell.TimerByDue(t.name[:0], timer), value.Text(""))
		head.Later++
	}
}

func (t *Turn) removeTimer(name string) {
	timer := t.findTimer(name)
	if timer == nil {
		return
	}
	t.countTimer(timer, -1)
	head := &t.state.head
	if timer == head.First {
		if head.Later == 0 {
			head.First = nil
			return
		}
		t.walk(cell.TimerOrder, func(e *cell.Entry) bool {
			timer = t.findTimer(cell.TimerName(e.Name))
			return false
		})
		head.First = timer
	}
	t.put(cell.TimerByName(t.name[:0], timer.Name), value.Value{})
	t.put(cell.TimerByDue(t.name[:0], timer), value.Value{})
	head.Later--
}

func (t *Turn) cancelNamedTimers() {
	head := &t.state.head
	if head.Later > 0 {
		t.walk(cell.Timers, func(e *cell.Entry) bool {
			if timer := cell.ParseTimer(e.Value.Text()); !timer.IsCall() {
				t.removeTimer(timer.Name)
			}
			return true
		})
	}
	if head.First != nil && !head.First.IsCall() {
		t.removeTimer(head.First.Name)
	}
}

func (t *Turn) timerDueBefore(m *wire.Message) bool {
	first := t.state.head.First
	return first != nil && first.Due <= m.At && (m.Kind == wire.KindEvent || m.Kind == wire.KindTick)
}

// timerMessage is the message that a timer delivers.
func timerMessage(timer *cell.Timer) wire.Message {
	m := wire.Message{ID: timer.ID.Child(uint64(timer.Due)), At: timer.Due, Time: timer.Due, Action: timer.Action}
	if timer.IsCall() {
		m.Outcome, m.Cookie = wire.TimedOut, timer.Payload
	} else {
		m.Payload = timer.Payload
	}
	return m
}

// spend removes a timer that is firing. One that repeats comes back at its first time in the future, so
// that an outage is followed by one firing and not by all that were missed. It ends with its action.
func (t *Turn) spend(timer *cell.Timer) {
	t.removeTimer(timer.Name)
	if timer.Every > 0 && t.action != nil {
		next := *timer
		next.Due += (max(t.job.batch.now-timer.Due, 0)/timer.Every + 1) * timer.Every
		t.addTimer(&next)
	}
}

// expiry returns when the table's ttl removes the grain as it now stands.
func (t *Turn) expiry() int64 {
	head := &t.state.head
	if t.table.TTL == 0 || head.Holds > 0 || !head.Exists() {
		return cell.Never
	}
	return head.Written + t.table.TTL.Milliseconds()
}

// sparedFor is how long, in milliseconds, a grain lives on when its ttl finds it with messages.
const sparedFor = 1000

// appendWake tells the dispatcher when the grain next needs a tick.
func (t *Turn) appendWake() {
	head := &t.state.head
	ticked := t.ticked >= head.Wake // then the dispatcher has forgotten that wake
	wake := t.expiry()
	switch {
	case wake == cell.Never:
	case wake <= t.ticked:
		wake = t.ticked + sparedFor
	case !ticked:
		wake = min(wake, head.Wake) // one early tick costs less than moving the wake on each write
	}
	if head.First != nil {
		wake = min(wake, head.First.Due)
	}
	if wake != head.Wake || ticked {
		t.effects = wire.AppendFixed(wire.AppendFixed(append(t.effects, byte(wire.EffectWake)), uint64(head.Wake)), uint64(wake))
		head.Wake, t.touched = wake, true
	}
}
