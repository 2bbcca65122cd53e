package turn

import (
	"cmp"
	"runtime"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/flat"
	"github.com/grainmill/grainmill/internal/index"
	"github.com/grainmill/grainmill/internal/wire"
)

const (
	// defaultCacheBytes holds well over a million small grains.
	defaultCacheBytes = 256 << 20
	// smallHead is the most that a grain may store and still be parsed anew for each job.
	smallHead = 256
)

// shelf is a session's cached grains of one table. Each is in one of two forms. A small grain is only its stored
// head, in the young generation if it has been used lately. Any other is a state.
type shelf struct {
	young, old flat.Map
	states     index.Index[*state]
}

// find gives a job its grain, and reports whether that was there.
func (s *shelf) find(j *job) bool {
	if j.state = s.states.Find(j.Key); j.state != nil {
		return true
	}
	stored, ok := s.young.Get(j.Key)
	if !ok {
		stored, ok = s.old.Get(j.Key)
	}
	if ok {
		j.own, j.state = state{key: j.Key, head: cell.ParseHead(strings.Clone(stored)), counted: -1}, &j.own
	}
	return ok
}

// cache bounds the memory of all sessions' grains. Dropping a grain is safe at any time, even in its own
// turn: its next job comes after its result, and so reads what the result wrote.
type cache struct {
	shelves            map[*shelf]struct{}
	young, old, states int // bytes
	most               int
	scratch            []byte
}

func newCache(most int) cache {
	return cache{shelves: map[*shelf]struct{}{}, most: cmp.Or(most, defaultCacheBytes)}
}

func (c *cache) newShelf() *shelf {
	s := new(shelf)
	c.shelves[s] = struct{}{}
	return s
}

// keep takes a grain back after its job.
func (c *cache) keep(s *shelf, j *job) {
	g := j.state
	if g == &j.own {
		if g.cells == nil && g.size() <= stateOverhead+smallHead {
			c.scratch = g.head.Append(c.scratch[:0])
			c.young -= s.young.Bytes()
			s.young.Put(g.key, wire.View(c.scratch))
			c.young += s.young.Bytes()
			return
		}
		s.young.Delete(g.key)
		s.old.Delete(g.key)
		g = new(j.own)
		g.key, g.counted = strings.Clone(g.key), 0
		s.states.Add(g)
	}
	if g.counted >= 0 {
		size := g.size()
		c.states += int(size - g.counted)
		g.counted, g.used = size, true
	}
}

func (c *cache) drop(s *shelf, g *state) {
	if g.counted >= 0 {
		c.states -= int(g.counted)
		g.counted = -1
		s.states.Remove(g)
	}
}

func (c *cache) forget(s *shelf) {
	for g := range s.states.All() {
		c.states, g.counted = c.states-int(g.counted), -1
	}
	s.states = index.Index[*state]{}
	c.young, c.old = c.young-s.young.Bytes(), c.old-s.old.Bytes()
	delete(c.shelves, s)
}

// pass drops a state that has not been used since it was last passed.
func (c *cache) pass(s *shelf, g *state) {
	if !g.used {
		c.drop(s, g)
	}
	g.used = false
}

// age drops the small grains that have not been used since it was last called.
func (c *cache) age() {
	for s := range c.shelves {
		s.young, s.old = flat.Map{}, s.young
	}
	c.young, c.old = 0, c.young
}

// shrink makes the cache fit. Small grains may have three quarters of it.
func (c *cache) shrink() {
	if c.young > c.most*3/8 {
		c.age()
	}
	const sample = 64
	for c.states > 0 && c.young+c.old+c.states > c.most {
		for s := range c.shelves {
			s.states.Sweep(sample, func(g *state) { c.pass(s, g) })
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
	r.cache.age()
	r.spareJobs = nil
	for s := range r.cache.shelves {
		for left := s.states.Slots(); left > 0; left -= 1024 {
			s.states.Sweep(min(left, 1024), func(g *state) { r.cache.pass(s, g) })
			r.mu.Unlock() // turns go on meanwhile
			runtime.Gosched()
			r.mu.Lock()
		}
		s.states.Shrink()
	}
}
