package api

import (
	"slices"

	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// NodeHeader carries the node's id in the answer to a gRPC health check.
const NodeHeader = "grainmill-node"

// Cluster is the nodes and the shards, as the node Self sees them.
type Cluster struct {
	Self   string  `json:"self"`
	Nodes  []Node  `json:"nodes"`
	Shards []Shard `json:"shards"`
}

// Node is a member of a cluster.
type Node struct {
	ID      string `json:"id"`
	Peer    string `json:"peer,omitempty"`
	GRPC    string `json:"grpc"`
	HTTP    string `json:"http"`
	Up      bool   `json:"up"`
	Ready   bool   `json:"ready"`
	Leaving bool   `json:"leaving,omitempty"`
	Holds   int    `json:"holds"` // shards
	Leads   int    `json:"leads"`
}

// Shard is where a shard is, by nodes' ids. One that has no leader names none.
type Shard struct {
	Shard      int      `json:"shard"`
	Leader     string   `json:"leader"`
	Replicas   []string `json:"replicas"`
	CatchingUp []string `json:"catching_up,omitempty"`
	Settled    bool     `json:"settled"` // it is where it is to be
}

// Settled reports whether every node is ready, and every shard where it is to be.
func (c Cluster) Settled() bool {
	return len(c.Shards) > 0 && !slices.ContainsFunc(c.Shards, func(s Shard) bool { return !s.Settled }) &&
		!slices.ContainsFunc(c.Nodes, func(n Node) bool { return !n.Ready || n.Leaving })
}

// DecodeCluster takes nil too.
func DecodeCluster(r *pb.ClusterStatusResponse) Cluster {
	c := Cluster{Self: r.GetSelf()}
	for i, s := range r.GetShards() {
		c.Shards = append(c.Shards, Shard{i, s.Leader, append([]string{}, s.Replicas...), s.CatchingUp, s.Settled})
	}
	for _, n := range r.GetNodes() {
		m := n.GetMember()
		node := Node{ID: m.GetId(), Peer: m.GetPeer(), GRPC: m.GetGrpc(), HTTP: m.GetHttp(), Up: n.Up, Ready: n.Ready, Leaving: n.Leaving}
		for _, s := range c.Shards {
			if s.Leader == node.ID {
				node.Leads++
			}
			if slices.Contains(s.Replicas, node.ID) {
				node.Holds++
			}
		}
		c.Nodes = append(c.Nodes, node)
	}
	return c
}
