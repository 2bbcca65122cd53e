package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// Status is the cluster as one node sees it.
type Status struct {
	Self   shard.NodeID
	Nodes  []NodeStatus
	Shards []ShardStatus
}

// NodeStatus is a member, and whether it answers.
type NodeStatus struct {
	catalog.Member
	Up, Ready bool
}

// ShardStatus is where a shard is. Voters and Learners are known only if it has a leader.
type ShardStatus struct {
	Leader           shard.NodeID
	Voters, Learners []shard.NodeID
	Settled          bool // it is where it is to be
}

// Status describes the cluster. Unless it is to be thorough, it asks no other node and names only leaders.
func (n *Node) Status(ctx context.Context, thorough bool) Status {
	s, health := n.Catalog(), n.Mesh.Health()
	health[n.self.ID] = peer.Health{Up: true, Report: n.report()}
	status := Status{Self: n.self.ID, Shards: make([]ShardStatus, len(s.Shards))}
	for _, m := range s.Members {
		status.Nodes = append(status.Nodes, NodeStatus{m, health[m.ID].Up, health[m.ID].Ready})
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	var asking sync.WaitGroup
	goal := s.Next("") // a shard that is about to be given to a node that has just come is not settled
	goal.PlaceLeaders(func(id shard.NodeID) bool { return health[id].Ready })
	for id, p := range s.Shards {
		now := &status.Shards[id]
		if now.Leader = n.Leader(uint32(id)); !thorough {
			continue
		}
		asking.Go(func() {
			members, err := n.Members(ctx, uint32(id))
			if err != nil {
				now.Leader = ""
				return
			}
			for _, m := range members {
				if m.Voter {
					now.Voters = append(now.Voters, m.ID)
				} else {
					now.Learners = append(now.Learners, m.ID)
				}
			}
			now.Settled = now.Leader == p.Leader && p.Leader == goal.Shards[id].Leader && inPlace(members, p.Replicas)
		})
	}
	asking.Wait()
	return status
}
