package catalog_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

func spread(load map[shard.NodeID]int) int {
	counts := slices.Collect(maps.Values(load))
	return slices.Max(counts) - slices.Min(counts)
}

func TestPlacementAsNodesComeAndGo(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := &catalog.State{Shards: make([]catalog.Placement, 1+random.IntN(1<<random.IntN(7)))}
		var nodes []shard.NodeID
		for step := range 25 {
			before, shown := s, fmt.Sprint(s.Shards)
			s = s.Next("")
			var changed shard.NodeID
			if i := random.IntN(len(nodes) + 1); len(nodes) > 1 && i < len(nodes) && random.IntN(2) == 0 {
				changed = nodes[i]
				nodes = slices.Delete(nodes, i, i+1)
				s.Member(changed).Leaving = true
			} else {
				changed = shard.NodeID(fmt.Sprint("n", step))
				nodes, s.Members = append(nodes, changed), append(s.Members, catalog.Member{Member: peer.Member{ID: changed}})
			}
			s.Place()
			fail := func(problem string) {
				t.Helper()
				t.Fatalf("seed %d, step %d, at %s of %v: %s:\nfrom %s\nto   %v", seed, step, changed, nodes, problem, shown, s.Shards)
			}
			down := nodes[random.IntN(len(nodes))]
			s.PlaceLeaders(func(id shard.NodeID) bool { return id != down })
			if slices.ContainsFunc(s.Shards, func(p catalog.Placement) bool { return p.Leader == down && len(p.Replicas) > 1 }) {
				fail("a node that is down leads")
			}
			all := func(shard.NodeID) bool { return true }
			s.PlaceLeaders(all)

			holds, leads, copied, needed := map[shard.NodeID]int{}, map[shard.NodeID]int{}, 0, 0
			for _, id := range nodes {
				holds[id], leads[id] = 0, 0
			}
			for i, p := range s.Shards {
				distinct := slices.Compact(slices.Sorted(slices.Values(p.Replicas)))
				if len(distinct) != len(p.Replicas) || len(distinct) != min(3, len(nodes)) || !slices.Contains(distinct, p.Leader) {
					fail("a shard lacks a replica or a leader")
				}
				leads[p.Leader]++
				for _, id := range p.Replicas {
					if holds[id]++; !slices.Contains(before.Shards[i].Replicas, id) {
						copied++
					}
				}
				if slices.Contains(p.Replicas, changed) || slices.Contains(before.Shards[i].Replicas, changed) {
					needed++
				}
			}
			again := s.Next("")
			again.Place()
			switch {
			case len(holds) != len(nodes):
				fail("a node that leaves holds a shard")
			case spread(holds) > 1:
				fail("the replicas are uneven")
			case spread(leads) > 1:
				fail("the leaders are uneven")
			case copied > 2*needed:
				fail(fmt.Sprint(copied, " replicas are copied where ", needed, " must be"))
			case again.PlaceLeaders(all) || fmt.Sprint(again.Shards) != fmt.Sprint(s.Shards):
				fail("placing again moves something")
			case fmt.Sprint(before.Shards) != shown:
				fail("the earlier revision has changed")
			}
		}
	}
}
