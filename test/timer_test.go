package test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/testbed"
)

// alarm tells the action on what to do with a timer. With neither After nor Every, it cancels it.
type alarm struct {
	Name         string
	After, Every time.Duration
	Again        int // times that it sets itself again
}

var alarmActions = handler.Actions{
	"note": note,
	"on": handler.Typed(func(g *handler.Grain, m handler.Message, a alarm) error {
		switch {
		case a.Every > 0:
			g.RepeatTimer(a.Name, m.Time.Add(a.Every), a.Every, "ring", m.Payload)
		case a.After > 0:
			g.SetTimer(a.Name, m.Time.Add(a.After), "ring", m.Payload)
		default:
			g.CancelTimer(a.Name)
		}
		return nil
	}),
	"ring": handler.Typed(func(g *handler.Grain, m handler.Message, a alarm) error {
		g.List("log").Append(handler.Text(fmt.Sprint(a.Name, "@", m.Time.Sub(dawn))))
		if a.Again--; a.Again >= 0 {
			g.SetTimer(a.Name, m.Time.Add(a.After), "ring", handler.JSON(a))
		}
		return nil
	}),
}

var alarmApp = oneTable("", "note", "ring")

func (r *rig) alarms(key string, alarms ...alarm) {
	r.t.Helper()
	for _, a := range alarms {
		r.append("in", key, handler.JSON(a))
	}
	r.pass(0)
}

func TestTimersAreSetReplacedAndCancelled(t *testing.T) {
	t.Parallel()
	r := newRig(t, alarmApp, alarmActions, engine.Config{})
	r.alarms("k", alarm{Name: "once", After: 2 * time.Second}, alarm{Name: "again", After: 3 * time.Second, Again: 2},
		alarm{Name: "moved", After: time.Second}, alarm{Name: "moved", After: 4 * time.Second},
		alarm{Name: "cancelled", After: time.Second}, alarm{Name: "cancelled"})
	r.pass(2*time.Second - time.Millisecond)
	equal(t, "the log just before", r.log("t", "k"), "")
	r.pass(time.Millisecond)
	equal(t, "the log on time", r.log("t", "k"), "once@2s")
	for range 2 {
		r.outage(time.Hour)
		r.pass(0)
		equal(t, "the log after an outage", r.log("t", "k"), "once@2s again@3s moved@4s again@6s again@9s")
	}
}

func TestRepeatingTimerFiresOnceAfterAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, alarmApp, alarmActions, engine.Config{})
	r.alarms("k", alarm{Name: "r", Every: time.Minute})
	r.pass(time.Minute)
	r.pass(time.Minute)
	r.outage(10*time.Hour + time.Second)
	r.pass(0)
	r.pass(time.Minute)
	r.alarms("k", alarm{Name: "r"})
	r.outage(time.Hour)
	r.pass(0)
	equal(t, "the log", r.log("t", "k"), "r@1m0s r@2m0s r@3m0s r@10h3m0s")
}

func TestTimerKeepsItsPlaceAmongEvents(t *testing.T) {
	t.Parallel()
	var stuck atomic.Bool
	stuck.Store(true)
	r := newRig(t, oneTable("", "note"), handler.Actions{"note": note, "on": func(g *handler.Grain, m handler.Message) error {
		switch m.Payload.Text() {
		case "order":
			g.SetTimer("time-out", m.Time.Add(time.Minute), "note", handler.Text("time-out"))
		case "payment":
			g.CancelTimer("time-out")
		case "snag":
			if stuck.Load() {
				return errors.New("stuck")
			}
		}
		return note(g, m)
	}}, engine.Config{})
	r.append("in", "in time", texts("order snag")...)
	r.append("in", "late", texts("order snag")...)
	r.append("in", "backlog", texts("snag order")...)
	r.append("in", "late backlog", texts("snag order")...)
	r.pass(time.Minute - time.Millisecond)
	r.append("in", "in time", texts("payment")...)
	r.append("in", "backlog", texts("payment")...)
	r.pass(2 * time.Millisecond)
	r.append("in", "late", texts("payment")...)
	r.append("in", "late backlog", texts("payment")...)
	check(t, r.Close())
	stuck.Store(false)
	r.outage(time.Hour)
	r.pass(0)
	equal(t, "paid in time", r.log("t", "in time"), "order snag payment")
	equal(t, "paid before the order was handled", r.log("t", "backlog"), "snag order payment")
	equal(t, "paid late, before the order was handled", r.log("t", "late backlog"), "snag order time-out payment")
	equal(t, "paid late", r.log("t", "late"), "order snag time-out payment")
}

func TestCallFindsATimerFiredThatWasDueInAnOutage(t *testing.T) {
	t.Parallel()
	r := newRig(t, alarmApp, alarmActions, engine.Config{})
	r.alarms("k", alarm{Name: "due", After: time.Second})
	r.outage(time.Hour)
	r.invoke("t", "k", "note", handler.Text("call"))
	equal(t, "the log", r.log("t", "k"), "due@1s call")
}

func TestManyTimersFireOnceEach(t *testing.T) {
	eachSeed(t, 3, func(t *testing.T, _ uint64, rng *rand.Rand) {
		config := randomSizes(rng)
		config.Tuning.WakePage = pick(rng, 1, 7, 64)
		r, want := newRig(t, alarmApp, alarmActions, config), map[string][]string{}
		due := map[string]time.Duration{}
		for now := time.Duration(0); now < time.Minute; now += time.Second {
			var packed []byte
			for range rng.IntN(100) * int(max(40*time.Second-now, 0)/(20*time.Second)) {
				key, a := fmt.Sprint(rng.IntN(600)), alarm{Name: "t", After: time.Duration(rng.IntN(20)) * time.Second}
				packed, due[key] = append(packed, pack(key, handler.JSON(a))...), now+a.After
			}
			r.appendPacked("in", packed)
			if rng.IntN(10) == 0 {
				r.outage(time.Second)
			} else {
				r.pass(time.Second)
			}
			for key, at := range due {
				if at == now+time.Second {
					want[key] = append(want[key], fmt.Sprint("t@", at))
				}
			}
		}
		equal(t, "the next timer", r.pass(0).NextTimer, math.MaxInt64)
		for key := range due {
			equal(t, "the log of "+key, r.log("t", key), strings.Join(want[key], " "))
		}
	})
}

func TestTimersFireOnTheWallClock(t *testing.T) {
	t.Parallel()
	b := start(t, alarmApp, alarmActions)
	b.append("in", "once", client.JSON(alarm{Name: "once", After: 50 * time.Millisecond}))
	b.invoke("t", "often", "on", client.JSON(alarm{Name: "r", Every: time.Millisecond}))
	testbed.Eventually(t, "the timers", func() bool { return b.log("t", "once") != "" && strings.Count(b.log("t", "often"), "r@") > 3 })
	b.wait() // which a repeating timer does not hold up
}

func TestWaitCoversEventsThoughTimersAlwaysRun(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable("", "poll", "note"), handler.Actions{
		"note": note,
		"poll": act(func(g *handler.Grain, m handler.Message) {
			time.Sleep(20 * time.Millisecond)
			g.Send("t", "polled", "note", handler.Int(1))
			g.SetTimer("poll", g.Now(), "poll", none)
		}),
		// Each event leads to the next, by a send and by a publish in turn.
		"on": act(func(g *handler.Grain, m handler.Message) {
			time.Sleep(5 * time.Millisecond)
			switch left := m.Payload.Int(); {
			case left == 0:
				g.List("log").Append(handler.Text("done"))
			case left%2 == 0:
				g.Send("t", "polled", "on", handler.Int(left-1))
			default:
				g.Publish("in", "0", handler.Int(left-1))
			}
		}),
	})
	for i := range 10 {
		b.invoke("t", fmt.Sprint(i), "poll", none)
	}
	for round := range 3 {
		b.append("in", "0", client.Int(8))
		b.wait()
		equal(t, "the chains that are done", strings.Count(b.log("t", "0"), "done"), round+1)
	}
}
