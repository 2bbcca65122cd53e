package turn

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"time"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// A job gives back its finished turns once it has used this much, and gets the other messages again.
const (
	jobMillis     = 20
	slowJobMillis = 2
	jobBytes      = 1 << 20
)

const smallMessage = 48 // bytes

// runJob runs the job's turns until one fails or it is time to report. The result's effects are valid
// until the next job.
func (t *Turn) runJob(j *job, res *wire.Result) {
	t.job, t.state, t.table, t.rest = j, j.state, j.table, j.Messages
	t.effects, t.turns, t.wrote, t.touched, t.answered = t.effects[:0], 0, 0, false, false
	t.ticked, t.unbatch, t.action = math.MinInt64, math.MaxInt, nil
	*res = wire.Result{Slot: j.Slot}
	if c := t.state.cells; c != nil {
		c.Expect(len(t.rest) / smallMessage)
	}
	began := t.runner.clock.Load()
	for t.rest != "" && t.step(res, began) {
	}
	t.appendWake()
	t.appendWrites()
	res.Consumed, res.Turns, res.Effects = len(j.Messages)-len(t.rest), t.turns, wire.View(t.effects)
}

// step takes the next message, or a timer that comes before it. It reports whether the job may go on.
func (t *Turn) step(res *wire.Result, jobBegan int64) bool {
	m := &t.msg
	rest := wire.NextMessage(t.rest, m)
	t.children, t.undo, t.loaded = 0, t.undo[:0], t.loaded[:0]
	t.ceiling = len(t.effects) + t.wrote + limit.TurnEffects

	var spent *cell.Timer
	switch t.byTimer = t.timerDueBefore(m); {
	case t.byTimer:
		spent, rest = t.state.head.First, t.rest
		*m = timerMessage(spent)
	case m.Kind == wire.KindAnswer:
		if spent = t.findTimer(m.Ref); spent == nil { // it has timed out
			t.rest = rest
			return true
		}
		m.Kind, m.Ref, m.Action, m.Cookie = wire.KindSend, "", spent.Action, spent.Payload
	case m.Kind != wire.KindSend && m.Kind != wire.KindEvent:
		t.rest = rest
		t.runBuiltIn()
		return len(t.effects)+t.wrote < jobBytes
	}

	a := t.action
	if a == nil || a.ID != m.Action {
		a = t.runner.dir.actions[m.Action]
	}
	if a != nil && a.run == nil {
		res.Stop, res.Action = wire.StopForeign, a.ID
		return false
	}
	if t.turns > 0 && t.shouldReport(a, jobBegan) {
		return false
	}
	return t.runMeasured(a, spent, rest, res)
}

// shouldReport keeps finished turns from waiting for one that may take long.
func (t *Turn) shouldReport(next *action, jobBegan int64) bool {
	elapsed := t.runner.clock.Load() - jobBegan
	if next != nil && next.slow.Load() && (next != t.action || t.answered || elapsed >= slowJobMillis) {
		return true
	}
	return t.job.Single || elapsed >= jobMillis || len(t.effects)+t.wrote >= jobBytes
}

func (t *Turn) runBuiltIn() {
	switch m := &t.msg; m.Kind {
	case wire.KindTick:
		t.ticked = max(t.ticked, m.At)
		if t.expiry() <= m.At && t.rest == "" && !t.job.More {
			t.ceiling = math.MaxInt
			t.Delete()
		}
	case wire.KindSettle:
		t.settle(m.Ref, m.Outcome, m.Payload)
	case wire.KindWrite:
		switch op, mapName, mapKey := wire.ParseWriteRef(m.Ref); op {
		case wire.SetValue:
			t.SetValue(m.Payload)
		case wire.SetEntry:
			t.Map(mapName).Put(mapKey, m.Payload)
		case wire.DeleteGrain:
			t.ceiling = math.MaxInt
			t.Delete()
		}
		t.answer(m.Caller, wire.Replied, value.Value{})
	}
}

// runAction runs one turn, and settles its outcome. If a timer is spent by the turn,
// it stays spent when the turn ends for good, and comes back when the turn is to be retried.
func (t *Turn) runAction(spent *cell.Timer, rest string, res *wire.Result) bool {
	var start savepoint
	t.save(&start)
	if spent != nil {
		t.spend(spent)
	}
	before := t.rest
	t.rest, t.batched, t.followed, t.reply, t.token = rest, false, 0, value.Value{}, ""

	attempt, final, err := t.verdict()
	if err == nil {
		err = t.call(attempt)
	}
	if err == nil {
		if t.msg.Caller != "" && t.token == "" {
			t.answer(t.msg.Caller, wire.Replied, t.reply)
		}
		t.turns += 1 + t.followed
		return true
	}

	t.rollBack(&start)
	if t.batched { // run these messages one by one, so that only the guilty one pays
		t.unbatch, t.rest = len(t.rest), before
		return true
	}
	if t.action != nil {
		t.noteFailure(err)
	}
	if !t.giveUp(err, attempt, final) {
		t.rest = before
		res.Stop, res.Action, res.Tag, res.Error = wire.StopFailed, t.msg.Action, t.msg.ID.Lo, errorText(err)
		return false
	}
	if spent != nil {
		t.spend(spent)
	}
	t.turns++
	return true
}

// verdict returns the number of this attempt, and the error if the turn is to fail without running.
func (t *Turn) verdict() (attempt int, final bool, err error) {
	attempt = 1
	retry := t.job.Retry
	if retry != nil && retry.Tag == t.msg.ID.Lo {
		attempt += retry.Attempts
	}
	switch {
	case t.action == nil:
		return attempt, true, errors.New("its action is no longer in the app")
	case retry == nil || retry.Verdict == "":
	case retry.VerdictTag == t.msg.ID.Lo || retry.VerdictTag == 0 && t.turns == 0:
		if retry.Final {
			attempt = max(attempt-1, 1)
		}
		return attempt, retry.Final, errors.New(retry.Verdict)
	}
	return attempt, false, nil
}

func (t *Turn) call(attempt int) (err error) {
	t.began = t.runner.clock.Load()
	t.watch.begin(t.action, t.began, t.msg.ID.Lo)
	t.describe(&t.message, &t.msg, attempt)
	defer func() {
		if p := recover(); p != nil {
			err = t.recovered(p)
		}
		if t.ctx != nil {
			t.cancel()
			t.ctx = nil
		}
		if took := time.Duration(t.runner.clock.Load()-t.began) * time.Millisecond; took > t.action.Timeout {
			err = timeoutError(t.action)
		}
	}()
	return t.action.run(t, &t.message)
}

func timeoutError(a *action) error {
	return fmt.Errorf("the turn ran past its timeout of %s", a.Timeout)
}

func (t *Turn) recovered(p any) error {
	switch p := p.(type) {
	case misuse:
		return p.error
	case *value.ReadError:
		return p
	}
	if t.message.Attempt == 1 && !t.batched {
		t.Logger().Error("handler panicked", "panic", p, "stack", string(debug.Stack()))
	}
	return fmt.Errorf("panic: %v", p)
}

// Misuse fails the turn with err, from any depth.
func Misuse(err error) { must(err) }
