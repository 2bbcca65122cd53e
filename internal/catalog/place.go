package catalog

import (
	"cmp"
	"slices"

	"github.com/grainmill/grainmill/internal/shard"
)

// replicas is how many each shard has, once there are that many nodes.
const replicas = 3

// Place spreads the shards' replicas evenly over the members that stay, and moves as few as that takes.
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
	for moved := true; moved; changed = changed || moved {
		moved = false
		for i := range s.Shards {
			p := &s.Shards[i]
			candidates := slices.DeleteFunc(slices.Clone(p.Replicas), func(id shard.NodeID) bool { return !able(id) })
			if len(candidates) == 0 {
				continue
			}
			to := slices.MinFunc(candidates, func(a, b shard.NodeID) int { return cmp.Compare(load[a], load[b]) })
			if !slices.Contains(candidates, p.Leader) || load[p.Leader] > load[to]+1 {
				load[p.Leader]--
				load[to]++
				p.Leader, moved = to, true
			}
		}
	}
	return changed
}
