package server

import (
	"context"
	"runtime"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// newGRPC registers the services. Their methods return errors with a fault.Class, which become statuses here.
func (s *Server) newGRPC() *grpc.Server {
	g := grpc.NewServer(
		grpc.UnaryInterceptor(s.interceptUnary),
		grpc.StreamInterceptor(s.interceptStream),
		grpc.MaxRecvMsgSize(api.MaxMessage),
		grpc.StaticStreamWindowSize(api.StreamWindow),
		grpc.StaticConnWindowSize(api.ConnWindow),
		grpc.WriteBufferSize(api.SocketBuffer),
		grpc.NumStreamWorkers(uint32(8*runtime.GOMAXPROCS(0))), // spares growing a new stack for each call
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(closeGrace), // a connection that says nothing holds up Stop for this long
		grpc.WaitForHandlers(true),
	)
	pb.RegisterGrainmillServer(g, s.service)
	pb.RegisterAdminServer(g, &admin{server: s})
	s.health = health.NewServer()
	for name := range g.GetServiceInfo() {
		s.health.SetServingStatus(name, grpc_health_v1.HealthCheckResponse_SERVING)
	}
	grpc_health_v1.RegisterHealthServer(g, s.health)
	reflection.Register(g)
	return g
}

// serviceAccess holds the services that are not for users.
var serviceAccess = map[string]access{
	pb.Admin_ServiceDesc.ServiceName:              admins,
	grpc_health_v1.Health_ServiceDesc.ServiceName: anyone,
}

func (s *Server) authorizeCall(ctx context.Context, method string) error {
	name, _, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	authorization := ""
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		authorization = values[0]
	}
	return s.authorize(serviceAccess[name], authorization)
}

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
	if err = s.authorizeCall(ctx, info.FullMethod); err == nil {
		response, err = handle(ctx, request)
	}
	return response, api.ToStatus(err)
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	err := s.authorizeCall(stream.Context(), info.FullMethod)
	if err == nil {
		err = handle(service, stream)
	}
	return api.ToStatus(err)
}
