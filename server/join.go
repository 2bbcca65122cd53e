package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/pki"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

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
	transport := insecure.NewCredentials()
	if t := s.config.TLS; s.tls != nil {
		config, err := pki.Files{CA: t.CA, Cert: t.Cert, Key: t.Key}.Client()
		if err != nil {
			return roster, err
		}
		transport = credentials.NewTLS(config)
	}
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+s.config.AdminToken)
	addrs := strings.Split(s.config.Join, ",")
	for attempt := 0; ; attempt++ {
		addr := strings.TrimSpace(addrs[attempt%len(addrs)])
		response, err := askToJoin(ctx, addr, transport, self)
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

func askToJoin(ctx context.Context, addr string, transport credentials.TransportCredentials, self catalog.Member) (*pb.JoinResponse, error) {
	if host, _, err := net.SplitHostPort(addr); err != nil {
		return nil, fmt.Errorf("it is not HOST:PORT, such as %s", DefaultListen)
	} else if transport.Info().SecurityProtocol == "insecure" && host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("the admin token is sent off loopback only under TLS: give --tls-cert, --tls-key and --tls-ca")
	}
	conn, err := grpc.NewClient("passthrough:///"+addr, grpc.WithTransportCredentials(transport))
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	response, err := pb.NewClusterClient(conn).Join(ctx, encodeMember(self))
	return response, api.FromStatus(err)
}
