package turn

import (
	"cmp"
	"runtime"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/wire"
)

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

// readGrains asks for the first page of each job's grain, in an order that suits the server's disk.
func (r *Runner) readGrains(s *session, jobs []*job) {
	slices.SortFunc(jobs, func(a, b *job) int {
		if a.Table != b.Table {
			return cmp.Compare(a.Table, b.Table)
		}
		return strings.Compare(a.Key, b.Key)
	})
	for some := range slices.Chunk(jobs, requestJobs) {
		r.askFor(s, some)
	}
}

// requestJobs lets the server share out the reads, and bounds what is asked for again after a full frame.
const requestJobs = 256

func (r *Runner) askFor(s *session, jobs []*job) {
	frame := r.ask(&request{session: s, jobs: jobs}, 24*len(jobs))
	for _, j := range jobs {
		frame = wire.AppendRead(frame, wire.Read{Table: j.Table, Key: j.Key, To: cell.All.To})
	}
	r.send(frame)
}

func (r *Runner) takePages(body *wire.Reader) {
	n := body.Uint()
	q := r.requests[n]
	delete(r.requests, n)
	switch {
	case q == nil:
	case q.page != nil:
		q.page <- *body
	default:
		for i, j := range q.jobs {
			if !body.More() { // the server keeps its frames small
				r.askFor(q.session, q.jobs[i:])
				break
			}
			j.own, j.state = state{key: j.Key, head: cell.Head{Wake: cell.Never}, counted: -1}, &j.own
			j.own.fill(body, "")
			r.quick.push(j)
		}
		r.kick()
	}
}
