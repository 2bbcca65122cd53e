package server

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/grainmill/grainmill/internal/api"
)

// proofOf returns what a gRPC call shows.
func proofOf(ctx context.Context) (c proof) {
	if values := metadata.ValueFromIncomingContext(ctx, "authorization"); len(values) > 0 {
		c.authorization = values[0]
	}
	if p, ok := peer.FromContext(ctx); ok {
		if info, ok := p.AuthInfo.(credentials.TLSInfo); ok {
			c.tls = &info.State
		}
	}
	return c
}

func appOf(request any) string {
	if named, ok := request.(interface{ GetApp() string }); ok {
		return named.GetApp()
	}
	return ""
}

// turnAwayStrangers refuses a call by its headers, since gRPC reads the whole request before an interceptor runs.
func (s *Server) turnAwayStrangers(ctx context.Context, info *tap.Info) (context.Context, error) {
	if s.exposed {
		if _, err := s.callerFor(accessOf(info.FullMethodName), proofOf(ctx)); errors.Is(err, api.ErrUnauthenticated) {
			return nil, api.ToStatus(err)
		}
	}
	return ctx, nil
}

func (s *Server) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	need := accessOf(info.FullMethod)
	who, err := s.callerFor(need, proofOf(ctx))
	if err == nil {
		err = who.check(need, appOf(request))
	}
	if err != nil {
		return nil, api.ToStatus(err)
	}
	ctx, release := who.bind(ctx)
	defer release()
	response, err := handle(traced(ctx, func(name string) []string { return metadata.ValueFromIncomingContext(ctx, name) }), request)
	if err != nil {
		err = cmp.Or(who.lapsed(), err)
	}
	return response, api.ToStatus(err)
}

func (s *Server) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	need := accessOf(info.FullMethod)
	who, err := s.callerFor(need, proofOf(stream.Context()))
	if err == nil && need.scope != namedApp { // otherwise the first message names the app
		err = who.check(need, "")
	}
	if err != nil {
		return api.ToStatus(err)
	}
	ctx, release := who.bind(stream.Context())
	defer release()
	err = handle(service, &guardedStream{ServerStream: stream, ctx: ctx, who: who, need: need})
	return api.ToStatus(cmp.Or(who.lapsed(), err))
}

// guardedStream checks each message that arrives, and lets none pass either way once the token has lapsed.
type guardedStream struct {
	grpc.ServerStream
	ctx  context.Context
	who  *caller
	need access
}

func (g *guardedStream) Context() context.Context { return g.ctx }

func (g *guardedStream) RecvMsg(m any) error {
	if err := g.ServerStream.RecvMsg(m); err != nil {
		return cmp.Or(g.who.lapsed(), err) // the end of an upload must not start a deploy
	}
	return g.who.check(g.need, appOf(m))
}

func (g *guardedStream) SendMsg(m any) error {
	if err := g.who.lapsed(); err != nil {
		return err
	}
	return g.ServerStream.SendMsg(m)
}
