package turn

import (
	"time"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/wire"
)

// A job's effects say which action each run of turns belongs to, and the dispatcher does the counting.
// Reading the clock can cost as much as a turn, so each action has one turn timed in a tick of the coarse clock.

// runMeasured is runAction for the action a, which is nil if it has left the app.
func (t *Turn) runMeasured(a *action, spent *cell.Timer, rest string, res *wire.Result) bool {
	if a != t.action {
		t.action = a
		t.effects = wire.AppendUint(wire.AppendUint(append(t.effects, byte(wire.EffectRun)), uint64(t.turns)), uint64(t.msg.Action))
	}
	now := t.runner.clock.Load()
	if t.timed = a != nil && now >= a.nextTimed.Load(); !t.timed {
		return t.runAction(spent, rest, res)
	}
	a.nextTimed.Store(now + 1)
	began := time.Now()
	more := t.runAction(spent, rest, res)
	t.effects = wire.AppendUint(wire.AppendUint(append(t.effects, byte(wire.EffectTook)), uint64(t.turns)), uint64(time.Since(began)))
	return more
}

func (t *Turn) noteFailure(err error) {
	t.effects = wire.AppendBool(append(t.effects, byte(wire.EffectFailure)), rejects(err))
}
