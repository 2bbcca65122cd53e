package turn

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// Runner runs one program for one version of an app.
type Runner struct {
	dir   *directory
	log   *slog.Logger
	send  func(frame []byte)
	ctx   context.Context
	stop  context.CancelFunc
	epoch time.Time
	clock atomic.Int64 // milliseconds since epoch, good to a tick of the monitor

	mu        sync.Mutex
	sessions  map[uint64]*session
	cache     cache
	requests  map[uint64]*request
	asked     uint64
	spareJobs []*job
	scheduler
}

// Options are a runner's surroundings.
type Options struct {
	Logger     *slog.Logger
	CacheBytes int // 0 for the default
	// Send carries a frame to the server. It may block, is called from any goroutine, and keeps the frame.
	Send func(frame []byte)
}

// NewRunner resolves the app's actions against the program, and runs its init hooks.
func NewRunner(a *app.App, p *Program, o Options) (_ *Runner, err error) {
	r := &Runner{
		log: o.Logger.With("app", a.Name), send: o.Send, epoch: time.Now(),
		sessions: map[uint64]*session{}, requests: map[uint64]*request{}, cache: newCache(o.CacheBytes),
	}
	r.ctx, r.stop = withStop()
	r.wakeWorker.L = &r.mu
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("init: panic: %v", p)
		}
		if err != nil {
			r.stop()
		}
	}()
	if r.dir, err = newDirectory(r.ctx, a, p); err != nil {
		return nil, err
	}
	go r.ageCache()
	if len(r.Actions()) == 0 {
		return r, nil // a program that serves other apps has nothing to set up for this one
	}
	for _, init := range p.Inits {
		if err := init(r.ctx, a, r.log); err != nil {
			return nil, fmt.Errorf("init: %w", err)
		}
	}
	return r, nil
}

// Actions returns the ids of the actions that the runner has code for.
func (r *Runner) Actions() []uint32 {
	var ids []uint32
	for _, a := range r.dir.app.Actions {
		if r.dir.actions[a.ID].run != nil {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

// Close drops the waiting jobs and ends the contexts of the running ones.
func (r *Runner) Close() {
	r.stop()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.wakeWorker.Broadcast()
}

// session is one tenure of one dispatcher. Nothing outlives it, since it may hold uncommitted state.
type session struct {
	id      uint64
	ctx     context.Context
	end     context.CancelFunc
	shelves map[uint32]*shelf // by table
	cold    []*job            // whose grains have yet to be asked for
	results []byte
}

// batch is what the jobs of one frame share.
type batch struct {
	session *session
	now     int64 // the server's clock, in Unix milliseconds
	virtual bool
}

type job struct {
	wire.Job
	batch *batch
	table *app.Table
	shelf *shelf
	state *state // once it has been found or read
	own   state  // unless the shelf has one
}

// Receive takes a frame from the server, and keeps it. It does not wait for turns. Call it from one
// goroutine at a time.
func (r *Runner) Receive(frame []byte) {
	kind, id, body := wire.OpenFrame(frame)
	r.mu.Lock()
	defer r.mu.Unlock()
	switch kind {
	case wire.FrameJobs:
		r.takeJobs(r.session(id), &body)
	case wire.FramePages:
		r.takePages(&body)
	case wire.FrameEnd:
		r.endSession(id)
	}
}

func (r *Runner) session(id uint64) *session {
	s := r.sessions[id]
	if s == nil {
		s = &session{id: id, shelves: map[uint32]*shelf{}}
		s.ctx, s.end = context.WithCancel(r.ctx)
		for table := range r.dir.tables {
			s.shelves[table] = r.cache.newShelf()
		}
		r.sessions[id] = s
	}
	return s
}

func (r *Runner) endSession(id uint64) {
	s := r.sessions[id]
	if s == nil {
		return
	}
	s.end()
	for _, shelf := range s.shelves {
		r.cache.forget(shelf)
	}
	delete(r.sessions, id)
	for n, q := range r.requests {
		if q.session == s {
			delete(r.requests, n)
		}
	}
}

func (r *Runner) takeJobs(s *session, body *wire.Reader) {
	b := &batch{session: s, now: body.Time(), virtual: body.Bool()}
	var (
		table *app.Table
		shelf *shelf
	)
	for body.More() {
		j := r.newJob()
		body.Job(&j.Job)
		if table == nil || table.ID != j.Table {
			table, shelf = r.dir.tables[j.Table], s.shelves[j.Table]
		}
		j.batch, j.table, j.shelf = b, table, shelf
		r.quick.push(j)
	}
	r.kick()
}

func (r *Runner) newJob() *job {
	n := len(r.spareJobs)
	if n == 0 {
		return new(job)
	}
	if n%warm.Few == 0 {
		warmJobs(r.spareJobs[n-warm.Few:])
	}
	j := r.spareJobs[n-1]
	r.spareJobs = r.spareJobs[:n-1]
	return j
}

func (r *Runner) reuse(j *job) {
	const most = 32 << 10
	if *j = (job{}); len(r.spareJobs) < most {
		r.spareJobs = append(r.spareJobs, j)
	}
}
