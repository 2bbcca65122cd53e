package client

import (
	"context"
	"errors"
	"net"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
)

// link is one gRPC channel to one address. Dropping it ends the calls that wait for a node that will not answer
// them, so that a call needs no timer of its own.
type link struct {
	conn     *grpc.ClientConn
	endpoint *endpoint
	dropped  atomic.Bool
	answered bool // a probe; only its endpoint's keeper uses this

	mu    sync.Mutex
	calls *callStream
}

func (e *endpoint) newLink() (*link, error) {
	r := e.router
	options := slices.Insert(slices.Clone(r.dial), 0, grpc.WithTransportCredentials(r.transport))
	if !e.given() { // last, so that no option weakens it
		options = append(options, grpc.WithTransportCredentials(&singleUse{TransportCredentials: r.transport}))
	}
	conn, err := grpc.NewClient((&url.URL{Scheme: "passthrough", Path: "/" + e.addr}).String(), options...)
	return &link{conn: conn, endpoint: e}, err
}

func (l *link) drop() {
	l.dropped.Store(true)
	l.conn.Close()
}

func (l *link) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return l.explain(ctx, l.conn.Invoke(ctx, method, request, response, options...))
}

func (l *link) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	stream, err := l.conn.NewStream(ctx, desc, method, options...)
	if err != nil {
		return nil, l.explain(ctx, err)
	}
	return &linkStream{stream, ctx, l}, nil
}

// explain makes an error that another address could cure into one that is retried.
func (l *link) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	switch s, addr := status.Convert(err), l.endpoint.addr; {
	case s.Code() == codes.Canceled && l.dropped.Load() && ctx.Err() == nil:
		return status.Errorf(codes.Unavailable, "the node at %s does not answer, or is cut off from the others", addr)
	case s.Code() == codes.Unavailable && api.RefusedByTLS(errors.New(s.Message())) && l.endpoint.hasAlternative():
		return status.Errorf(codes.Unavailable, "%s: %s", addr, s.Message())
	}
	return err
}

type linkStream struct {
	grpc.ClientStream
	ctx  context.Context
	link *link
}

func (s *linkStream) SendMsg(m any) error { return s.link.explain(s.ctx, s.ClientStream.SendMsg(m)) }
func (s *linkStream) RecvMsg(m any) error { return s.link.explain(s.ctx, s.ClientStream.RecvMsg(m)) }

// singleUse keeps gRPC from connecting again by itself, since something else may have the address by then.
type singleUse struct {
	credentials.TransportCredentials
	used atomic.Bool
}

func (s *singleUse) ClientHandshake(ctx context.Context, authority string, conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if s.used.Swap(true) {
		return nil, nil, errors.New("the connection was lost")
	}
	return s.TransportCredentials.ClientHandshake(ctx, authority, conn)
}

func (s *singleUse) Clone() credentials.TransportCredentials { return s }
