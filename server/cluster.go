package server

import (
	"context"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// clusterService implements the gRPC service Cluster.
type clusterService struct {
	pb.UnimplementedClusterServer
	server *Server
}

func encodeMember(m catalog.Member) *pb.Member {
	return &pb.Member{Id: string(m.ID), Peer: m.Addr, Grpc: m.GRPC, Http: m.HTTP, Key: m.Key}
}

func decodeMember(m *pb.Member) catalog.Member {
	return catalog.Member{Member: peer.Member{ID: shard.NodeID(m.Id), Key: m.Key, Addr: m.Peer}, GRPC: m.Grpc, HTTP: m.Http}
}

func (s clusterService) ClusterStatus(ctx context.Context, r *pb.ClusterStatusRequest) (*pb.ClusterStatusResponse, error) {
	status := s.server.engine.Node().Status(ctx, !r.LeadersOnly)
	names := func(ids []shard.NodeID) []string {
		return api.Each(ids, func(id shard.NodeID) string { return string(id) })
	}
	return &pb.ClusterStatusResponse{
		Self: string(status.Self),
		Nodes: api.Each(status.Nodes, func(n cluster.NodeStatus) *pb.Node {
			return &pb.Node{Member: encodeMember(n.Member), Up: n.Up, Ready: n.Ready, Leaving: n.Leaving}
		}),
		Shards: api.Each(status.Shards, func(s cluster.ShardStatus) *pb.Shard {
			return &pb.Shard{Leader: string(s.Leader), Replicas: names(s.Voters), CatchingUp: names(s.Learners), Settled: s.Settled}
		}),
	}, nil
}

func (s clusterService) Join(ctx context.Context, m *pb.Member) (*pb.JoinResponse, error) {
	if callerOf(ctx) != superuser { // the node would keep any other as its admin token, beyond revoking
		return nil, fault.Refused.Errorf("a node joins with the cluster's admin token, which is in a member's DATA/admin.token, and not with one from `grainmill token create`")
	}
	roster, err := s.server.engine.Node().Add(ctx, decodeMember(m))
	if err != nil {
		return nil, err
	}
	s.server.config.Logger.Info("a node has joined", "node", m.Id, "addr", m.Peer)
	return &pb.JoinResponse{
		Revision: roster.Revision,
		Members:  api.Each(roster.Members, func(m peer.Member) *pb.Member { return encodeMember(catalog.Member{Member: m}) }),
	}, nil
}

func (s clusterService) RemoveNode(ctx context.Context, r *pb.RemoveNodeRequest) (*pb.RemoveNodeResponse, error) {
	ctx, cancel := notify.Both(ctx, s.server.stopping)
	defer cancel()
	return &pb.RemoveNodeResponse{}, s.server.engine.Node().Remove(ctx, r.Node)
}

func (r *request) clusterStatus() (any, error) {
	response, err := clusterService{server: r.server}.ClusterStatus(r.ctx, &pb.ClusterStatusRequest{})
	return api.DecodeCluster(response), err
}

func (r *request) removeNode() (any, error) {
	_, err := clusterService{server: r.server}.RemoveNode(r.ctx, &pb.RemoveNodeRequest{Node: r.PathValue("node")})
	return done{}, err
}
