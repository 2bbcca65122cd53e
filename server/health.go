package server

import (
	"context"
	"net/http"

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

func (r *request) healthy() (any, error) { return map[string]string{"status": "ok"}, nil }

func (r *request) ready() (any, error) {
	if r.server.stopping.Err() != nil || !r.server.engine.Ready() {
		return withStatus{http.StatusServiceUnavailable, failure{"this node cannot serve its apps now", "unavailable"}}, nil
	}
	return r.healthy()
}
