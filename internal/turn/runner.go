package turn

import (
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/internal/app"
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

	mu       sync.Mutex
	sessions map[uint64]*session
	cache    cache
	requests map[uint64]*request
	asked    uint64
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
	grains  map[uint32]map[string]*state // by table and key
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
	state *state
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
		s = &session{id: id, grains: map[uint32]map[string]*state{}}
		s.ctx, s.end = context.WithCancel(r.ctx)
		for table := range r.dir.tables {
			s.grains[table] = map[string]*state{}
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
	r.cache.forget(s)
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
		jobs   []job
		cold   []*job
		table  *app.Table
		grains map[string]*state
	)
	for body.More() {
		if len(jobs) == cap(jobs) {
			jobs = make([]job, 0, min(1+len(body.Rest())/128, 256))
		}
		jobs = jobs[:len(jobs)+1]
		j := &jobs[len(jobs)-1]
		body.Job(&j.Job)
		if table == nil || table.ID != j.Table {
			table, grains = r.dir.tables[j.Table], s.grains[j.Table]
		}
		j.batch, j.table = b, table
		if j.state = grains[j.Key]; j.state == nil {
			cold = append(cold, j)
		} else {
			r.quick.push(j)
		}
	}
	if len(cold) > 0 {
		r.readGrains(s, cold)
	}
	r.kick()
}

// request is a read that the server has yet to answer: for cold jobs, or for a turn that waits.
type request struct {
	session *session
	jobs    []*job
	page    chan wire.Reader
}

// ask registers a request and starts its frame.
func (r *Runner) ask(q *request, size int) []byte {
	r.asked++
	r.requests[r.asked] = q
	return wire.AppendUint(wire.NewFrame(wire.FrameReads, q.session.id, size), r.asked)
}

// read fetches a page in the middle of a turn.
func (t *Turn) read(q wire.Read) wire.Reader {
	r, s := t.runner, t.job.batch.session
	pending := &request{session: s, page: make(chan wire.Reader, 1)}
	r.mu.Lock()
	frame := r.ask(pending, 64)
	r.mu.Unlock()
	r.send(wire.AppendRead(frame, q))
	select {
	case page := <-pending.page:
		return page
	case <-s.ctx.Done():
		runtime.Goexit() // nobody wants this job now, and a handler could recover from a panic
		panic("unreachable")
	}
}
