package server

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/internal/api"
)

// namedHealth says which node answers, so that a client can check an advertised address before it shows a token.
type namedHealth struct {
	*health.Server
	node string
}

func (h namedHealth) Check(ctx context.Context, r *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	if err := grpc.SetHeader(ctx, metadata.Pairs(api.NodeHeader, h.node)); err != nil {
		return nil, err
	}
	return h.Server.Check(ctx, r)
}
