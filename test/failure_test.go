package test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
)

// failUntil is note, except that it fails on the payload "bad" until fixed is set.
func failUntil(fixed *atomic.Bool) handler.Action {
	return func(g *handler.Grain, m handler.Message) error {
		if m.Payload.Text() == "bad" && !fixed.Load() {
			return fmt.Errorf("attempt %d of %s failed", m.Attempt, m.ID)
		}
		return note(g, m)
	}
}

func TestBlockedGrainBacksOffAndKeepsItsOrder(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	r := newRig(t, oneTable(""), handler.Actions{"on": failUntil(&fixed)}, engine.Config{})
	r.append("in", "stuck", texts("a bad b")...)
	r.append("in", "other", texts("c")...)
	blocked := r.pass(0).Blocked[0]
	id := strings.Fields(blocked.Error)[3]
	var pauses []time.Duration
	for attempt := 1; attempt <= 13; attempt++ {
		equal(t, "the status", fmt.Sprint(blocked.Table, blocked.Key, blocked.Action, blocked.Attempts, blocked.Error),
			fmt.Sprint("t", "stuck", "on", attempt, fmt.Sprintf("attempt %d of %s failed", attempt, id)))
		pause := time.Duration(blocked.RetryAt-r.clock.Load()) * time.Millisecond
		equal(t, "the attempts just before the retry", r.pass(pause - time.Millisecond).Blocked[0].Attempts, attempt)
		if attempt == 5 {
			r.outage(0)
		}
		blocked, pauses = r.pass(time.Millisecond).Blocked[0], append(pauses, pause)
	}
	equal(t, "the first and last pauses", fmt.Sprint(pauses[:3], pauses[10:]), "[20ms 40ms 80ms] [20.48s 30s 30s]")
	r.append("in", "stuck", texts("d")...)
	r.append("in", "other", texts("e")...)
	r.pass(0)
	equal(t, "the logs", r.log("t", "stuck")+"/"+r.log("t", "other"), "a/c e")
	fixed.Store(true)
	equal(t, "the blocked grains", r.pass(time.Minute).BlockedCount, 0)
	equal(t, "the log", r.log("t", "stuck"), "a bad b d")
}

func TestBackOffBeginsWhenTheAttemptEnds(t *testing.T) {
	t.Parallel()
	var r *rig
	r = newRig(t, oneTable(""), handler.Actions{"on": func(_ *handler.Grain, m handler.Message) error {
		if m.Attempt == 1 {
			time.Sleep(50 * time.Millisecond) // the engine has nothing else to do, and falls asleep
			r.clock.Add(time.Minute.Milliseconds())
		}
		return errors.New("no answer")
	}}, engine.Config{})
	r.append("in", "k", none)
	equal(t, "the attempts", r.pass(0).Blocked[0].Attempts, 1)
}

func TestLastAttemptMakesADeadLetter(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	b := start(t, oneTable("max_attempts: 3, error_sink_topic: out"), handler.Actions{"on": failUntil(&fixed)})
	headers := map[string]string{"trace": "7"}
	check(t, b.topic("in").Append(b.ctx, client.Event{Key: "k", Payload: client.Text("bad"), Headers: headers}))
	b.append("in", "k", texts("a bad b")...)
	wantError(t, b.client.Wait(b.ctx, appName), client.ErrDeadLetters, "2 dead letters")
	b.restart()
	letters, reports := b.dead(), b.events("out")
	equal(t, "the log", b.log("t", "k"), "a b")
	equal(t, "the letters and reports", fmt.Sprint(len(letters), len(reports), letters[0].Attempts, letters[0].Headers, reports[0].Headers),
		fmt.Sprint(2, 2, 3, headers, headers))
	wantText(t, reports[0].Payload.String(), `"table":"t","key":"k","action":"on"`, letters[0].Error, `"attempts":3,"payload":"bad"`)

	// A retry that fails again is a new letter, of the same message.
	retried, err := b.client.RetryDead(b.ctx, appName, client.DeadSelection{All: true})
	check(t, err)
	equal(t, "the letters retried, and left", []int{retried, b.settle().DeadCount}, []int{2, 2})
	again := b.dead()
	equal(t, "the error", again[0].Error, letters[0].Error)
	_, err = b.client.DropDead(b.ctx, appName, client.DeadSelection{IDs: []string{letters[0].ID}})
	wantError(t, err, client.ErrNotFound, letters[0].ID)

	fixed.Store(true)
	_, err = b.client.DropDead(b.ctx, appName, client.DeadSelection{IDs: []string{again[0].ID}})
	check(t, err)
	_, err = b.client.RetryDead(b.ctx, appName, client.DeadSelection{IDs: []string{again[1].ID}})
	check(t, err)
	b.wait()
	equal(t, "the log after the retry", b.log("t", "k"), "a b bad")
}

func TestWrongKindInAPayloadIsFinalButInStateBlocks(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable("", "keep"), handler.Actions{
		"keep": act(func(g *handler.Grain, m handler.Message) {
			g.SetValue(m.Payload)
			g.Map("m").Put("e", m.Payload)
		}),
		"on": act(func(g *handler.Grain, m handler.Message) {
			if g.Key() == "entry" {
				g.Reply(handler.Int(g.Map("m").Get("e").Int()))
			}
			g.SetValue(handler.Int(g.Value().Int() + m.Payload.Int()))
		}),
	})
	for _, key := range []string{"entry", "value"} {
		b.invoke("t", key, "keep", client.Text("one"))
		b.append("in", key, client.Int(1))
	}
	b.append("in", "payload", client.Text("one"), client.Int(1))
	settled := b.settle()
	equal(t, "the blocked grains and dead letters", []int{settled.BlockedCount, settled.DeadCount}, []int{2, 1})
	equal(t, "the grains", b.grains("t"), "entry=one payload=1 value=one")
}

func TestSetAsideTakesOnlyTheFirstMessage(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable("", "arm"), handler.Actions{
		"on":  failUntil(new(atomic.Bool)),
		"arm": act(func(g *handler.Grain, m handler.Message) { g.SetTimer("t", m.Time, "on", m.Payload) }),
	})
	wantError(t, b.table("t").SetAside(b.ctx, "k"), client.ErrRefused, "not blocked")
	b.invoke("t", "k", "arm", client.Text("bad"))
	b.append("in", "k", texts("a bad b")...)
	for _, want := range []string{"", "a"} { // first the timer blocks it, then an event
		equal(t, "the blocked grains", b.settle().BlockedCount, 1)
		equal(t, "the log", b.log("t", "k"), want)
		b.restart()
		check(t, b.table("t").SetAside(b.ctx, "k"))
	}
	equal(t, "what remains", b.settle().BlockedCount, 0)
	equal(t, "the log", b.log("t", "k"), "a b")
	equal(t, "the dead letters", len(b.dead()), 2)
}
