package catalog

import (
	"cmp"
	"maps"
	"slices"

	"github.com/grainmill/grainmill/internal/shard"
)

// replicas is how many each shard has, once there are that many nodes.
const replicas = 3

// Place spreads the shards' replicas evenly over the members that stay, and leaves most where they are.
func (s *State) Place() {
	var nodes []shard.NodeID
	for _, m := range s.Members {
		if !m.Leaving {
			nodes = append(nodes, m.ID)
		}
	}
	load := map[shard.NodeID]int{}
	for i := range s.Shards {
		p := &s.Shards[i]
		p.Replicas = slices.DeleteFunc(slices.Clone(p.Replicas), func(id shard.NodeID) bool { return !slices.Contains(nodes, id) })
		for _, id := range p.Replicas {
			load[id]++
		}
	}
	byLoad := func(a, b shard.NodeID) int { return cmp.Compare(load[a], load[b]) }
	for moved := true; moved; {
		moved = false
		for i := range s.Shards {
			p := &s.Shards[i]
			others := slices.DeleteFunc(slices.Clone(nodes), func(id shard.NodeID) bool { return slices.Contains(p.Replicas, id) })
			if len(others) == 0 {
				continue
			}
			to := slices.MinFunc(others, byLoad)
			if len(p.Replicas) == replicas {
				from := slices.MaxFunc(p.Replicas, byLoad)
				if load[from] <= load[to]+1 {
					continue
				}
				load[from]--
				p.Replicas = slices.DeleteFunc(p.Replicas, func(id shard.NodeID) bool { return id == from })
			}
			load[to]++
			p.Replicas, moved = append(p.Replicas, to), true
		}
	}
}

// PlaceLeaders spreads the leaders over the replicas that are able, and reports whether it changed any.
func (s *State) PlaceLeaders(able func(shard.NodeID) bool) (changed bool) {
	load := map[shard.NodeID]int{}
	for _, p := range s.Shards {
		load[p.Leader]++
	}
	l := leaders{s.Shards, able, load}
	for i, p := range s.Shards {
		if candidates := l.candidates(i); len(candidates) > 0 && !slices.Contains(candidates, p.Leader) {
			l.move(i, candidates[0])
			changed = true
		}
	}
	for slices.ContainsFunc(slices.Sorted(maps.Keys(load)), l.relieve) {
		changed = true
	}
	return changed
}

type leaders struct {
	shards []Placement
	able   func(shard.NodeID) bool
	load   map[shard.NodeID]int
}

// candidates returns the nodes that can lead a shard, the least loaded first.
func (l leaders) candidates(i int) []shard.NodeID {
	nodes := slices.DeleteFunc(slices.Clone(l.shards[i].Replicas), func(id shard.NodeID) bool { return !l.able(id) })
	slices.SortStableFunc(nodes, func(a, b shard.NodeID) int { return cmp.Compare(l.load[a], l.load[b]) })
	return nodes
}

func (l leaders) move(i int, to shard.NodeID) {
	l.load[l.shards[i].Leader]--
	l.load[to]++
	l.shards[i].Leader = to
}

// relieve moves one lead from a node to one that has at least two fewer. They may share no shard, so it looks
// for the shortest chain of nodes that each pass one on.
func (l leaders) relieve(busy shard.NodeID) bool {
	takes := map[shard.NodeID]int{busy: -1} // the shard by which the search has reached a node
	for queue := []shard.NodeID{busy}; len(queue) > 0; queue = queue[1:] {
		for i, p := range l.shards {
			if p.Leader != queue[0] {
				continue
			}
			for _, to := range l.candidates(i) {
				if _, reached := takes[to]; reached {
					continue
				}
				if takes[to], queue = i, append(queue, to); l.load[to]+1 >= l.load[busy] {
					continue
				}
				for to != busy {
					from := l.shards[takes[to]].Leader
					l.move(takes[to], to)
					to = from
				}
				return true
			}
		}
	}
	return false
}
