package turn

import (
	"cmp"
	"maps"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/wire"
)

// defaultCacheBytes holds well over a million small grains.
const defaultCacheBytes = 256 << 20

// cache bounds the memory of all sessions' grains. Dropping a grain is safe at any time, even in its own
// turn: its next job comes after its result, and so reads what the result wrote.
type cache struct{ bytes, most int }

func newCache(most int) cache { return cache{most: cmp.Or(most, defaultCacheBytes)} }

// recount brings a grain's share up to date after its job.
func (c *cache) recount(s *state) {
	if s.counted >= 0 {
		size := s.size()
		c.bytes += int(size - s.counted)
		s.counted, s.used = size, true
	}
}

func (c *cache) drop(grains map[string]*state, s *state) {
	if s.counted >= 0 {
		c.bytes -= int(s.counted)
		s.counted = -1
		delete(grains, s.key)
	}
}

func (c *cache) forget(s *session) {
	for _, grains := range s.grains {
		for _, state := range grains {
			c.drop(grains, state)
		}
	}
}

// pass drops a grain that has not been used since it was last passed.
func (c *cache) pass(grains map[string]*state, s *state) {
	if !s.used {
		c.drop(grains, s)
	}
	s.used = false
}

// shrink passes grains until the cache fits. Maps start their walks at random, which stands in for the hand
// of a clock.
func (c *cache) shrink(sessions map[uint64]*session) {
	const sample = 64
	for c.bytes > c.most {
		for _, s := range sessions {
			for _, grains := range s.grains {
				seen := 0
				for _, state := range grains {
					c.pass(grains, state)
					if seen++; seen == sample {
						break
					}
				}
			}
		}
	}
}

// A grain leaves the cache once it has gone unused for between one and two of these, so that grains that
// only wait for their timers cost no memory.
const ageEvery = time.Minute

func (r *Runner) ageCache() {
	for {
		select {
		case <-time.After(ageEvery):
			r.dropUnused()
		case <-r.ctx.Done():
			return
		}
	}
}

func (r *Runner) dropUnused() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, s := range r.sessions {
		for table, grains := range s.grains {
			seen := 0
			for _, state := range grains {
				r.cache.pass(grains, state)
				if seen++; seen%1024 == 0 { // turns go on meanwhile
					r.mu.Unlock()
					runtime.Gosched()
					r.mu.Lock()
				}
			}
			if len(grains) < seen/8 { // a map never shrinks
				s.grains[table] = maps.Collect(maps.All(grains))
			}
		}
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
				r.readGrains(q.session, q.jobs[i:])
				break
			}
			j.state = &state{key: strings.Clone(j.Key), head: cell.Head{Wake: cell.Never}, counted: -1}
			j.state.fill(body, "")
			if !j.Uncached {
				j.state.counted = 0
				q.session.grains[j.Table][j.state.key] = j.state
			}
			r.quick.push(j)
		}
		r.kick()
	}
}
