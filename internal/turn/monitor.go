package turn

import (
	"runtime"
	"runtime/metrics"
	"slices"
	"time"
)

const (
	tickEvery    = time.Millisecond
	idleTicks    = 200 // then the monitor stops until the next job
	briskTurns   = 8   // in a tick; fewer is a stall
	slowStalls   = 2   // stalls in a row that take a worker out of the quick lane
	trustedTurns = 1000
	longStall    = 30 // milliseconds
	maxWidth     = 10_000
	// hungAfter is how long past its timeout a turn has to notice that its context has ended.
	hungAfter = time.Second
)

func (r *Runner) readClock() { r.clock.Store(time.Since(r.epoch).Milliseconds()) }

// monitor keeps the coarse clock, sends results that would otherwise wait, and sizes the lanes.
func (r *Runner) monitor() {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	runnable := []metrics.Sample{{Name: "/sched/goroutines/runnable:goroutines"}}
	for tick, idle := 0, 0; ; tick++ {
		<-ticker.C
		r.readClock()
		r.mu.Lock()
		r.flush() // in the last tick too: a job may have come and gone since the one before
		if idle++; len(r.workers) > r.idle || r.quick.waiting() > 0 {
			idle = 0
		}
		if idle > idleTicks || r.ctx.Err() != nil {
			r.monitoring = false
			r.mu.Unlock()
			return
		}
		r.inspect(tick%64 == 0)
		r.widen(runnable)
		r.mu.Unlock()
	}
}

// inspect looks for stalled quick workers, and now and then for hung workers of any lane.
func (r *Runner) inspect(all bool) {
	if !all && r.quick.workers == r.idle {
		return
	}
	now, stalled := r.clock.Load(), false
	for w := range r.workers {
		a := w.action.Load()
		if w.job == nil || a == nil {
			w.stalls = 0
			continue
		}
		if time.Duration(now-w.began.Load())*time.Millisecond > a.Timeout+hungAfter {
			r.abandon(w, timeoutError(a).Error())
			continue
		}
		if w.slowFor != nil {
			if now-w.began.Load() >= longStall && !a.slow.Load() {
				r.markSlow(a)
			}
			continue
		}
		if w.stalls++; w.progress.Swap(0) >= briskTurns {
			w.stalls = 0
		}
		if w.stalls >= slowStalls {
			r.sideline(w, a, now)
			stalled = true
		}
	}
	if stalled {
		r.kick()
	}
	r.addQuickWorker()
}

// sideline takes a stalled worker out of the quick lane. A thread that has lost its processor stalls too, so one
// short stall does not make a slow action of one that has been running well.
func (r *Runner) sideline(w *worker, a *action, now int64) {
	if a.stalledAt != now {
		if a.turns < trustedTurns {
			r.markSlow(a)
		}
		a.turns, a.stalledAt = 0, now
	}
	r.quick.workers--
	a.lane.workers++
	w.lane, w.slowFor = &a.lane, a
}

// addQuickWorker puts another processor to work while the quick lane is long. It leaves nearly half of them to
// the server, which has about as much to do for each turn as the runner has.
func (r *Runner) addQuickWorker() {
	if busy := r.quick.workers - r.idle; r.quick.waiting() < 2*busy || busy > runtime.GOMAXPROCS(0)/2 {
		return
	}
	if r.idle > 0 {
		r.wakeWorker.Signal()
	} else if r.quick.waiting() > 0 {
		r.hire(&r.quick, nil)
	}
}

func (r *Runner) markSlow(a *action) {
	a.lane.brisk = 0
	if a.slow.Swap(true) {
		return
	}
	a.lane.width = max(a.lane.width, runtime.GOMAXPROCS(0))
	r.slow = append(r.slow, a)
	r.flush()
	for _, s := range r.sessions { // dispatchers stop waiting for a slow action's grains
		r.send(r.newResults(s, 0))
	}
}

// judge takes an action out of its own lane once its jobs have turned out brisk.
func (r *Runner) judge(a *action, brisk bool) {
	if a.lane.brisk++; !brisk {
		a.lane.brisk = 0
	}
	if a.lane.brisk < briskJobs || !a.slow.Swap(false) {
		return
	}
	r.slow = slices.DeleteFunc(r.slow, func(x *action) bool { return x == a })
	for a.lane.waiting() > 0 {
		r.quick.push(a.lane.pop())
	}
	r.kick()
}

// widen doubles a slow lane whose jobs wait while processors are free, as they are when turns block, and
// halves it when goroutines queue for a processor, as they do when turns compute.
func (r *Runner) widen(runnable []metrics.Sample) {
	for _, a := range r.slow {
		l, procs := &a.lane, runtime.GOMAXPROCS(0)
		if l.waiting() == 0 {
			continue
		}
		metrics.Read(runnable)
		switch queued := int(runnable[0].Value.Uint64()); {
		case queued <= procs:
			l.width = min(max(l.width, 2*l.workers), maxWidth)
		case queued > 4*procs && queued > l.workers/2:
			l.width = max(l.width/2, procs)
		}
		for range min(l.waiting(), l.width-l.workers) {
			r.hire(l, a)
		}
	}
}
