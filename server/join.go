package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/plural"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// memberPatience is how long a node waits for a member that hangs before it asks the next.
const memberPatience = 3 * time.Second

// placeInCluster opens the peer port, and says where others reach this node.
func (s *Server) placeInCluster(config *engine.Config) (err error) {
	c := s.config
	switch {
	case c.Shards < 0:
		return fmt.Errorf("a server cannot have %d shards", c.Shards)
	case c.Join != "" && c.Peer == "":
		return errors.New("a node that joins needs a peer port: give --peer, such as 127.0.0.1:5058")
	}
	host, peerPort, err := net.SplitHostPort(c.Advertise)
	if err != nil {
		host, peerPort = c.Advertise, ""
	}
	config.Shards = uint32(min(c.Shards, 1<<30))
	if c.Peer != "" {
		if s.peerPort, err = net.Listen("tcp", c.Peer); err != nil {
			return fmt.Errorf("listen for peers: %w", err)
		}
		bound := s.peerPort.Addr().(*net.TCPAddr)
		if host == "" && bound.IP.IsUnspecified() {
			return fmt.Errorf("other nodes cannot dial %s: name this machine in --peer, or with --advertise HOST", c.Peer)
		} else if host == "" {
			host, _, _ = net.SplitHostPort(c.Peer) // as written, so that a name stays a name
		}
		if peerPort == "" {
			peerPort = strconv.Itoa(bound.Port)
		}
		config.Peer, config.PeerAddr = s.peerPort, net.JoinHostPort(host, peerPort)
	}
	config.GRPC, config.HTTP = advertised(s.grpcPort, host), advertised(s.httpPort, host)
	if c.Join != "" {
		config.Join = s.join
	}
	return nil
}

func advertised(port net.Listener, host string) string {
	if bound := port.Addr().(*net.TCPAddr); bound.IP.IsUnspecified() && host != "" {
		return net.JoinHostPort(host, strconv.Itoa(bound.Port))
	}
	return port.Addr().String()
}

// join asks the members in turn until one answers, as they may be starting too.
func (s *Server) join(ctx context.Context, self catalog.Member) (roster peer.Roster, _ error) {
	if s.config.AdminToken == "" {
		return roster, errors.New("it needs the cluster's admin token: give --token-file with a copy of a member's DATA/admin.token")
	}
	addrs := strings.Split(s.config.Join, ",")
	for attempt := 0; ; attempt++ {
		addr := strings.TrimSpace(addrs[attempt%len(addrs)])
		var response *pb.JoinResponse
		err := s.askMember(ctx, addr, func(ctx context.Context, member pb.ClusterClient, status api.Cluster) (err error) {
			if n := s.config.Shards; n != 0 && n != len(status.Shards) { // once it is a member, the others would miss it
				return fault.Refused.Errorf("the cluster has %s, and that cannot change: leave out --shards", plural.Of(len(status.Shards), "shard"))
			}
			response, err = member.Join(ctx, encodeMember(self))
			return api.FromStatus(err)
		})
		if err == nil {
			return peer.Roster{Revision: response.Revision, Members: api.Each(response.Members, func(m *pb.Member) peer.Member { return decodeMember(m).Member })}, nil
		}
		if deadline, _ := ctx.Deadline(); fault.ClassOf(err) != fault.Unavailable || time.Until(deadline) < time.Second {
			return roster, fmt.Errorf("%s: %w", addr, err)
		}
		if attempt == 4 {
			s.config.Logger.Warn("waiting for a member to answer at its --listen address", "addr", addr, "error", err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// refuseSecondCluster keeps a node that was first started without Join from passing for a member. If no other
// cluster answers, it may be the last of its own.
func (s *Server) refuseSecondCluster() error {
	node := s.engine.Node()
	if s.config.Join == "" || len(node.Catalog().Members) != 1 || !node.Synced() {
		return nil
	}
	for addr := range strings.SplitSeq(s.config.Join, ",") {
		foreign := false
		_ = s.askMember(s.stopping, strings.TrimSpace(addr), func(_ context.Context, _ pb.ClusterClient, status api.Cluster) error {
			foreign = !slices.ContainsFunc(status.Nodes, func(n api.Node) bool { return n.ID == string(node.ID()) })
			return nil
		})
		if foreign {
			return fmt.Errorf("%s holds a cluster of its own, and only an empty directory can join that of %s", s.config.Data, addr)
		}
	}
	return nil
}

// askMember calls ask once the node at addr has described its cluster.
func (s *Server) askMember(ctx context.Context, addr string, ask func(context.Context, pb.ClusterClient, api.Cluster) error) error {
	transport := insecure.NewCredentials()
	if t := s.config.TLS; s.tls != nil {
		config, err := pki.Files{CA: t.CA, Cert: t.Cert, Key: t.Key}.Client()
		if err != nil {
			return err
		}
		transport = credentials.NewTLS(config)
	}
	if host, _, err := net.SplitHostPort(addr); err != nil {
		return fmt.Errorf("it is not HOST:PORT, such as %s", DefaultListen)
	} else if s.tls == nil && !auth.IsLoopback(host) {
		return errors.New("the admin token is sent off loopback only under TLS: give --tls-cert, --tls-key and --tls-ca")
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(transport))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+s.config.AdminToken)
	brief, cancel := context.WithTimeout(ctx, memberPatience)
	defer cancel()
	member := pb.NewClusterClient(conn)
	status, err := member.ClusterStatus(brief, &pb.ClusterStatusRequest{LeadersOnly: true})
	switch {
	case err != nil && api.RefusedByTLS(api.FromStatus(err)):
		return fault.Denied.Errorf("TLS failed: %w", api.FromStatus(err))
	case err != nil && brief.Err() == nil:
		return api.FromStatus(err)
	case len(status.GetShards()) == 0:
		return fault.Unavailable.Errorf("it does not answer, or has yet to reach its cluster")
	}
	return ask(ctx, member, api.DecodeCluster(status))
}
