package turn

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/internal/wire"
)

// scheduler gives jobs to goroutines. Most turns take under a microsecond, and a goroutine for each would
// cost more than the turn, so jobs wait in the quick lane for one or a few workers. When the monitor
// finds a worker making little progress it marks the action as slow. That action's jobs then go to a
// lane of their own, which gains workers for as long as the processors have time to spare.
type scheduler struct {
	quick      lane
	idle       int // quick workers that wait for wakeWorker
	wakeWorker sync.Cond
	workers    map[*worker]struct{}
	slow       []*action
	monitoring bool
}

type lane struct {
	jobs    []*job
	next    int
	warmed  int // jobs at the front
	workers int
	width   int // the most workers that a slow lane may have for now
	brisk   int // jobs in a row that were not slow after all
}

func (l *lane) waiting() int { return len(l.jobs) - l.next }

func (l *lane) push(j *job) {
	if l.next > len(l.jobs)/2 {
		n := copy(l.jobs, l.jobs[l.next:])
		clear(l.jobs[n:])
		l.jobs, l.next = l.jobs[:n], 0
	}
	l.jobs = append(l.jobs, j)
}

func (l *lane) pop() *job {
	j := l.jobs[l.next]
	l.jobs[l.next] = nil
	l.next++
	return j
}

type worker struct {
	watch
	lane      *lane
	slowFor   *action // the lane's action, unless it is the quick lane
	job       *job
	stalls    int // ticks in a row with little progress
	abandoned bool
}

// watch is what the monitor may read of a running turn.
type watch struct {
	action   atomic.Pointer[action]
	began    atomic.Int64
	tag      uint64       // see setTag
	progress atomic.Int32 // turns begun since the last tick, counted up to briskTurns
}

func (w *watch) begin(a *action, now int64, tag uint64) {
	w.setTag(tag)
	w.restart(now)
	if w.action.Load() != a {
		w.action.Store(a)
	}
	if w.progress.Load() < briskTurns {
		w.progress.Add(1)
	}
}

// An atomic store waits for all the writes before it, which takes longer than a turn, so these avoid them.
func (w *watch) restart(now int64) {
	if w.began.Load() != now {
		w.began.Store(now)
	}
}

// The tag is read only by the worker itself, or once its turn has been stuck for over a second.
//
//go:norace
func (w *watch) setTag(tag uint64) { w.tag = tag }

const (
	reportBytes = 128 << 10
	briskTurn   = 100 * time.Microsecond
	briskJobs   = 8
)

// kick makes sure that the quick lane has a worker and the workers a monitor.
func (r *Runner) kick() {
	if !r.monitoring {
		r.monitoring = true
		r.readClock()
		go r.monitor()
	}
	switch {
	case r.quick.waiting() == 0 || r.quick.workers > r.idle:
	case r.idle > 0:
		r.wakeWorker.Signal()
	default:
		r.hire(&r.quick, nil)
	}
}

func (r *Runner) hire(l *lane, slowFor *action) {
	if r.workers == nil {
		r.workers = map[*worker]struct{}{}
	}
	w := &worker{lane: l, slowFor: slowFor}
	r.workers[w] = struct{}{}
	l.workers++
	go r.work(w)
}

func (r *Runner) dismiss(w *worker) {
	if !w.abandoned {
		w.abandoned = true
		w.lane.workers--
		delete(r.workers, w)
	}
}

func (r *Runner) work(w *worker) {
	t := &Turn{runner: r, watch: &w.watch, name: make([]byte, 0, 64)}
	var res wire.Result
	defer r.retire(w)
	r.mu.Lock()
	for r.take(w) {
		j, timed := w.job, w.slowFor != nil
		r.mu.Unlock()
		var began time.Time
		if timed {
			began = time.Now()
		}
		t.runJob(j, &res)
		r.mu.Lock()
		if w.abandoned {
			break
		}
		if timed {
			r.judge(w.slowFor, time.Since(began) < briskTurn*time.Duration(max(res.Turns, 1)))
		}
		if w.job = nil; t.action != nil {
			t.action.turns += res.Turns
		}
		if !j.Uncached && j.batch.session.ctx.Err() == nil {
			r.cache.keep(j.shelf, j)
			r.cache.shrink()
		}
		r.report(j, &res, w.slowFor == nil && w.lane.waiting() == 0)
		r.reuse(j)
	}
	r.dismiss(w)
	r.mu.Unlock()
}

// retire covers a worker that ended in the middle of a job, by runtime.Goexit.
func (r *Runner) retire(w *worker) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !w.abandoned {
		r.abandon(w, "the handler ended its goroutine")
	}
}

// abandon gives up on a worker's job. The grain may be half written, so it leaves the cache.
func (r *Runner) abandon(w *worker, why string) {
	j := w.job
	r.dismiss(w)
	r.cache.drop(j.shelf, j.state)
	r.report(j, &wire.Result{Slot: j.Slot, Stop: wire.StopHung, Tag: w.tag, Error: why}, true)
	r.kick()
}

// take finds the worker its next job, and reports false if it is no longer needed.
func (r *Runner) take(w *worker) bool {
	l := w.lane
	for r.ctx.Err() == nil {
		switch {
		case w.slowFor != nil && (l.waiting() == 0 || l.workers > l.width):
			return false
		case l.waiting() == 0:
			r.flush()
			r.idle++
			r.wakeWorker.Wait()
			r.idle--
		default:
			l.warm()
			j := l.pop()
			if j.batch.session.ctx.Err() != nil || !findGrain(j) || w.slowFor == nil && len(r.slow) > 0 && r.divert(j) {
				continue
			}
			w.job = j
			w.restart(r.clock.Load())
			return true
		}
	}
	return false
}

// findGrain reports whether the job has its grain. If not, it waits until that has been read.
func findGrain(j *job) bool {
	if j.state != nil || j.shelf.find(j) {
		return true
	}
	j.batch.session.cold = append(j.batch.session.cold, j)
	return false
}

// divert moves a job to its action's lane, if the action is slow.
func (r *Runner) divert(j *job) bool {
	var m wire.Message
	wire.NextMessage(j.Messages, &m)
	if first := j.state.head.First; first != nil && (m.Action == 0 || first.Due <= m.At) {
		m.Action = first.Action
	}
	a := r.dir.actions[m.Action]
	if a == nil || !a.slow.Load() {
		return false
	}
	a.lane.push(j)
	if a.lane.workers < a.lane.width {
		r.hire(&a.lane, a)
	}
	return true
}

func (r *Runner) report(j *job, res *wire.Result, now bool) {
	s := j.batch.session
	if s.ctx.Err() != nil {
		return
	}
	if s.results == nil {
		size := len(res.Effects) + 64
		if r.quick.waiting() > 16 {
			size += reportBytes + reportBytes/8
		}
		s.results = r.newResults(s, size)
	}
	s.results = wire.AppendResult(s.results, res)
	if now || len(s.results) >= reportBytes {
		r.flush()
	}
}

func (r *Runner) newResults(s *session, size int) []byte {
	frame := wire.AppendUint(wire.NewFrame(wire.FrameResults, s.id, size), uint64(len(r.slow)))
	for _, a := range r.slow {
		frame = wire.AppendUint(frame, uint64(a.ID))
	}
	return frame
}

func (r *Runner) flush() {
	for _, s := range r.sessions {
		if s.results != nil {
			r.send(s.results)
			s.results = nil
		}
		if s.cold != nil {
			r.readGrains(s, s.cold)
			s.cold = nil
		}
	}
}
