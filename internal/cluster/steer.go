package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/shard"
)

// steadyFor is how long a node must have answered before it is given shards to lead.
const steadyFor = time.Second

// steerShard takes a shard one step toward its placement.
func (n *Node) steerShard(ctx context.Context, r *Replica) error {
	placement := func(s *catalog.State) catalog.Placement { return s.Shards[r.ID] }
	if !n.Synced() || int(r.ID) >= len(n.Catalog().Shards) || n.stopping.Load() {
		return nil
	}
	if p := placement(n.Catalog()); p.Leader == n.self.ID && inPlace(r.Members(), p.Replicas) {
		return nil
	}
	s, err := n.Sync(ctx)
	if err != nil {
		return err
	}
	p := placement(s)
	err = n.steer(ctx, r, p.Replicas, s)
	if p.Leader != n.self.ID && slices.Contains(r.Members(), shard.Member{ID: p.Leader, Voter: true}) {
		return errors.Join(err, n.transfer(ctx, r, p.Leader))
	}
	return err
}

func inPlace(members []shard.Member, wanted []shard.NodeID) bool {
	return len(members) == len(wanted) &&
		!slices.ContainsFunc(members, func(m shard.Member) bool { return !m.Voter || !slices.Contains(wanted, m.ID) })
}

// steer makes the wanted nodes a group's voters. It adds before it removes, so no step lowers the number of
// copies, and it takes no step that would leave the nodes that answer short of a majority.
func (n *Node) steer(ctx context.Context, g group, wanted []shard.NodeID, asOf *catalog.State) error {
	// A node that is no longer wanted has no replica open, and would be waited for for ever.
	ctx, outdated := context.WithCancel(ctx)
	defer outdated()
	go func() {
		defer outdated()
		_ = n.Changed.Await(ctx, func() bool { return n.Catalog().RosterRevision != asOf.RosterRevision })
	}()
	health := n.Mesh.Health()
	up := func(id shard.NodeID) bool { return id == n.self.ID || health[id].Up }
	complete := true
	for _, id := range wanted {
		if slices.Contains(g.Members(), shard.Member{ID: id, Voter: true}) {
			continue
		}
		while, cancel := n.Mesh.While(ctx, id)
		complete = while.Err() == nil && g.AddVoter(while, id) == nil && complete
		cancel()
	}
	for _, m := range g.Members() {
		if slices.Contains(wanted, m.ID) || m.Voter && !complete && up(m.ID) {
			continue
		}
		staying := slices.DeleteFunc(g.Members(), func(x shard.Member) bool { return !x.Voter || x.ID == m.ID })
		voters := len(staying)
		if staying = slices.DeleteFunc(staying, func(x shard.Member) bool { return !up(x.ID) }); len(staying) <= voters/2 {
			continue
		}
		if m.ID == n.self.ID { // its successor removes it
			return n.transfer(ctx, g, staying[time.Now().Nanosecond()%len(staying)].ID)
		}
		if err := g.RemoveMember(ctx, m.ID); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) leadControl(ctx context.Context) {
	var work sync.WaitGroup
	work.Go(func() { n.review(ctx, func() error { return n.steerControl(ctx) }) })
	work.Go(func() { n.review(ctx, func() error { return n.placeLeaders(ctx) }) })
	n.roles.Control(ctx)
	work.Wait()
}

// placeLeaders is the work of one node, so that differing views of who is up cannot toss a shard about.
func (n *Node) placeLeaders(ctx context.Context) error {
	health, ready := n.Mesh.Health(), n.report().Ready
	able := func(id shard.NodeID) bool {
		h := health[id]
		return id == n.self.ID && ready || h.Up && h.Ready && time.Since(h.Since) >= steadyFor
	}
	if !ready || !n.Catalog().Next("").PlaceLeaders(able) {
		return nil
	}
	return n.Update(ctx, func(s *catalog.State) error {
		if !s.PlaceLeaders(able) {
			return Unchanged
		}
		return nil
	})
}

// steerControl gives every member a copy of the catalogue, and lets go of one that has left all its shards.
func (n *Node) steerControl(ctx context.Context) error {
	if !n.Synced() || n.stopping.Load() {
		return nil
	}
	var wanted, drained []shard.NodeID
	s := n.Catalog()
	for _, m := range s.Members {
		if m.Leaving && n.isDrained(ctx, m.ID) {
			drained = append(drained, m.ID)
		} else {
			wanted = append(wanted, m.ID)
		}
	}
	if !inPlace(n.control.Members(), wanted) {
		if err := n.steer(ctx, n.control, wanted, s); err != nil {
			return err
		}
	}
	for _, id := range drained {
		if member, err := n.isMember(ctx, Control, id); member || err != nil {
			return err
		}
		if err := n.Update(ctx, func(s *catalog.State) error {
			s.Members = slices.DeleteFunc(s.Members, func(m catalog.Member) bool { return m.ID == id })
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) isDrained(ctx context.Context, node shard.NodeID) bool {
	for id := range n.Catalog().Shards {
		if member, err := n.isMember(ctx, uint32(id), node); member || err != nil {
			return false
		}
	}
	return true
}
