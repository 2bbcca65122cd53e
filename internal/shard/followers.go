package shard

import (
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/notify"
)

// absentAfter is the silence after which the log is not kept for a follower.
const absentAfter = 10 * time.Second

// follower is what a leader has learnt from a member's replies.
type follower struct {
	match    uint64    // it has the log up to here
	snapshot uint64    // it was last sent the state at this entry
	heard    time.Time // its last reply
	failing  time.Time // since when its heartbeats have got no reply; zero if the last got one
	reported bool      // as unreachable
}

// followers tracks the other members during one term. Raft keeps the like, but
// to itself.
type followers struct {
	mu         sync.Mutex
	term       uint64
	byID       map[NodeID]follower
	progressed notify.Signal
}

func (f *followers) reset(term uint64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.term, f.byID = term, map[NodeID]follower{}
}

// update ignores news from any term but the one being led.
func (f *followers) update(id NodeID, term uint64, change func(*follower)) {
	f.mu.Lock()
	if term == f.term {
		state := f.byID[id]
		change(&state)
		f.byID[id] = state
	}
	f.mu.Unlock()
	f.progressed.Fire()
}

func (f *followers) get(id NodeID) follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.byID[id]
}

// slowest returns the oldest entry that a follower who is present still needs.
func (f *followers) slowest(members []Member) uint64 {
	oldest := uint64(maxIndex)
	for _, m := range members {
		if state := f.get(m.ID); time.Since(state.heard) < absentAfter {
			oldest = min(oldest, max(state.match, state.snapshot))
		}
	}
	return oldest
}
