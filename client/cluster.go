package client

import (
	"context"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Cluster is the nodes and the shards. A lone server is a cluster of one.
//
//	Self   string // the id of the node that has answered
//	Nodes  []Node
//	Shards []Shard
//
// Its method Settled reports whether every node is ready, and every shard where it is to be.
type Cluster = api.Cluster

// Node is a member of a [Cluster]:
//
//	ID                 string
//	Peer, GRPC, HTTP   string // its addresses
//	Up, Ready, Leaving bool
//	Holds, Leads       int    // how many shards
type Node = api.Node

// Shard says where a shard is, by the ids of nodes:
//
//	Shard      int
//	Leader     string // empty if it has none
//	Replicas   []string
//	CatchingUp []string
//	Settled    bool   // it is where it is to be
type Shard = api.Shard

// Cluster describes the cluster as one of its nodes sees it.
func (c *Client) Cluster(ctx context.Context) (Cluster, error) {
	response, err := retry(ctx, c, pb.NewClusterClient(c.conn).ClusterStatus, &pb.ClusterStatusRequest{})
	return api.DecodeCluster(response), err
}

// RemoveNode moves the shards of a node, alive or dead, to the others, and returns once it is no member. Name
// it by its id or an address. It needs the admin token, and makes one attempt; a removal that has begun goes on.
func (c *Client) RemoveNode(ctx context.Context, node string) error {
	_, err := once(ctx, c, pb.NewClusterClient(c.conn).RemoveNode, &pb.RemoveNodeRequest{Node: api.Text(node)})
	return err
}
