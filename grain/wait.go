package grain

import (
	"context"
	"slices"

	"github.com/grainmill/grainmill/internal/fault"
)

// patientAttempts is how many failures in a row make a grain count as blocked for Wait. They take about
// 0.6 s, which rides out a hiccup.
const patientAttempts = 6

type waiter struct {
	ctx     context.Context
	number  uint64
	began   int64
	patient bool
	awaited *grain
	reply   func(*Status, error)
}

// Patience says when a wait gives up on a failing grain.
type Patience uint8

// The degrees of patience.
const (
	Fresh     Patience = iota // the grain first gets a fresh attempt, and time to recover
	Lasting                   // it gets that time; the fresh attempt came with an earlier wait
	Impatient                 // for a virtual clock: it counts as blocked until its retry is due
)

// Wait returns the status once the shard has nothing left to do but timers due after it began, and all
// that it did has committed. Other shards may still have something for it.
func (d *Dispatcher) Wait(ctx context.Context, began int64, p Patience) (*Status, error) {
	return ask(ctx, d, func(reply func(*Status, error)) {
		w := &waiter{ctx: ctx, began: began, patient: p != Impatient, reply: reply}
		if d.waiters = append(d.waiters, w); p == Fresh {
			d.waits++
			w.number = d.waits
			for g := range d.failing {
				d.retryNow(g)
			}
		}
	})
}

func (d *Dispatcher) answerWaiters() {
	if len(d.waiters) == 0 {
		return
	}
	busy := d.load[brisk].grains+d.load[slow].grains > 0
	quiet := !busy && !d.again && !d.dirty() && d.sealed == nil && len(d.arrived)+len(d.held) == 0
	done := quiet && (d.caughtUp() || !d.room())
	d.waiters = slices.DeleteFunc(d.waiters, func(w *waiter) bool {
		if d.starved && (busy || !d.caughtUp() || d.nextWake(-1) <= w.began || d.Shards > 1) {
			w.reply(nil, fault.Full.Errorf("turns wait, because a disk is nearly full"))
			return true
		}
		for _, r := range d.runners {
			if err := r.link.Trouble(); err != nil && (busy || len(d.failing) > 0) {
				w.reply(nil, fault.Failed.Errorf("%w", err))
				return true
			}
		}
		if (done || w.patient && !quiet && d.onlyLaterTimers(w)) && (d.nextWake(-1) > w.began || !d.room()) && d.onlyBlockedLeft(w) {
			w.reply(d.status(w.began), nil)
			return true
		}
		return w.ctx.Err() != nil
	})
}

func (d *Dispatcher) onlyBlockedLeft(w *waiter) bool {
	for g := range d.failing {
		t := g.trouble
		switch {
		case !w.patient && g.place != resting:
			return false
		case !w.patient:
		case t.attemptedIn < w.number:
			d.retryNow(g) // its attempt was already running when the wait began
			d.again = d.again || d.ready.len() > 0
			return false
		case t.Attempts < d.patienceFor(t):
			return false
		}
	}
	return true
}

// patienceFor returns how many attempts a grain gets before a wait gives up on it. One whose attempts
// take long, as they do when it hangs, gets no more than it had.
func (d *Dispatcher) patienceFor(t *trouble) int {
	if d.now-t.Since > firstPause<<patientAttempts {
		return 0
	}
	return patientAttempts
}
