package server

import (
	"runtime"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/connector/source"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// newGRPC registers the services, whose rights are in access.go. Their methods return errors with a fault.Class, which become statuses here.
func (s *Server) newGRPC() *grpc.Server {
	g := grpc.NewServer(
		grpc.Creds(s.grpcCredentials()),
		grpc.InTapHandle(s.turnAwayStrangers),
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.ChainStreamInterceptor(s.intake.intercept, s.interceptStream),
		grpc.ForceServerCodecV2(s.intake.codec),
		grpc.MaxRecvMsgSize(api.MaxMessage),
		grpc.StaticStreamWindowSize(api.StreamWindow),
		grpc.StaticConnWindowSize(api.ConnWindow),
		grpc.WriteBufferSize(api.SocketBuffer),
		grpc.NumStreamWorkers(uint32(8*runtime.GOMAXPROCS(0))), // spares growing a new stack for each call
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(closeGrace), // a connection that says nothing holds up Stop for this long
		grpc.WaitForHandlers(true),
	)
	counted := intakeRegistrar{g, s.intake}
	pb.RegisterGrainmillServer(counted, s.service)
	pb.RegisterAdminServer(counted, &admin{server: s})
	pb.RegisterTokensServer(counted, tokenService{server: s})
	s.sources.RegisterEventService(g, allowEvent)
	pb.RegisterClusterServer(counted, clusterService{server: s})
	s.health = health.NewServer()
	for name := range g.GetServiceInfo() {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(counted, namedHealth{s.health, string(s.engine.Node().ID())})
	source.RegisterReflection(g)
	return g
}
