package cluster

import (
	"context"
	"errors"
	"slices"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/store"
)

// Add makes a node a member, and gives it its share of the shards. Asking again changes nothing.
func (n *Node) Add(ctx context.Context, m catalog.Member) (peer.Roster, error) {
	switch {
	case n.config.Peer == nil:
		return peer.Roster{}, fault.Refused.Errorf("the server has no peer port: restart it with --peer, and then join it")
	case !m.ID.Valid() || m.Key == "" || m.Addr == "":
		return peer.Roster{}, fault.Invalid.Errorf("a node joins with its id, its key and its peer address")
	}
	err := n.Update(ctx, func(s *catalog.State) error {
		switch known := s.Member(m.ID); {
		case known == nil:
			s.Members = append(s.Members, m)
			s.Place()
		case known.Key != m.Key || known.Leaving:
			return fault.Refused.Errorf("the cluster has had node %s before: start with an empty data directory", m.ID)
		default:
			*known = m
		}
		return nil
	})
	n.Mesh.Adopt(n.Catalog().Roster())
	return n.Catalog().Roster(), err
}

// Remove moves the shards of a node, alive or dead, to the others, and returns once it is no member. The node
// is named by its id or by any of its addresses. The removal goes on if ctx ends.
func (n *Node) Remove(ctx context.Context, name string) error {
	var id shard.NodeID
	err := n.Update(ctx, func(s *catalog.State) error {
		named := slices.DeleteFunc(slices.Clone(s.Members), func(m catalog.Member) bool {
			return name == "" || !slices.Contains([]string{string(m.ID), m.Addr, m.GRPC, m.HTTP}, name)
		})
		switch len(named) {
		case 0:
			return fault.NotFound.Errorf("the cluster has no node %q: see `grainmill cluster status`", name)
		case 1:
			id = named[0].ID
		default:
			return fault.Invalid.Errorf("%d nodes have the address %s: give the id from `grainmill cluster status`", len(named), name)
		}
		s.Member(id).Leaving = true
		if !slices.ContainsFunc(s.Members, func(m catalog.Member) bool { return !m.Leaving && n.isUp(m.ID) }) {
			return fault.Refused.Errorf("node %s cannot be removed: no other is up to take its shards", id)
		}
		s.Place()
		return nil
	})
	if err != nil {
		return err
	}
	ctx, cancel := notify.Both(ctx, n.life)
	defer cancel()
	err = n.Changed.Await(ctx, func() bool { return n.Catalog().Member(id) == nil })
	if id == n.self.ID && errors.Is(err, ErrRemoved) {
		return nil
	}
	return err
}

func (n *Node) isUp(id shard.NodeID) bool { return id == n.self.ID || n.Mesh.Health()[id].Up }

// leave ends a node that has heard of its removal, which may have been long ago.
func (n *Node) leave() {
	n.leaving.Do(func() {
		n.must(store.WriteFile(n.config.Host.FS, n.path(RemovedFile), []byte(ErrRemoved.Error()+"\n")))
		n.end(ErrRemoved)
	})
}
