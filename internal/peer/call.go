package peer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/shard"
)

// Method is a function that any member can run on any other. On the node itself it is a plain call.
// Arguments travel as MessagePack, by the names of their exported fields, so releases may add fields.
// An error keeps its text and its class, and a node that cannot be reached gives fault.ErrMoved.
type Method[Q, A any] struct {
	mesh  *Mesh
	name  string
	serve func(context.Context, Q) (A, error)
}

// NewMethod makes a method. Call it before Mesh.Serve.
func NewMethod[Q, A any](m *Mesh, name string, serve func(context.Context, Q) (A, error)) *Method[Q, A] {
	mustTravel[Q, A]()
	method := &Method[Q, A]{m, "/peer/" + name, serve}
	m.handlers[method.name] = func(stream grpc.ServerStream) error {
		var q Q
		if err := stream.RecvMsg(&q); err != nil {
			return err
		}
		answer, err := serve(stream.Context(), q)
		if err != nil {
			return encodeError(err)
		}
		return stream.SendMsg(&answer)
	}
	return method
}

// Call runs the method on a node.
func (m *Method[Q, A]) Call(ctx context.Context, to shard.NodeID, q Q) (answer A, err error) {
	if to == m.mesh.self {
		return m.serve(ctx, q)
	}
	conn, ctx, cancel := m.mesh.reach(ctx, to)
	defer cancel()
	if conn == nil {
		return answer, context.Cause(ctx)
	}
	return m.callOn(ctx, conn, q)
}

func (m *Method[Q, A]) callOn(ctx context.Context, conn *grpc.ClientConn, q Q) (answer A, _ error) {
	err := conn.Invoke(ctx, m.name, &q, &answer)
	return answer, decodeError(ctx, err)
}

// Send takes one answer of a Stream. It gives up when its context ends.
type Send[A any] func(context.Context, A) error

// Stream is a Method with any number of answers.
type Stream[Q, A any] struct {
	mesh  *Mesh
	name  string
	serve func(context.Context, Q, Send[A]) error
}

// NewStream makes a stream. Call it before Mesh.Serve.
func NewStream[Q, A any](m *Mesh, name string, serve func(context.Context, Q, Send[A]) error) *Stream[Q, A] {
	mustTravel[Q, A]()
	s := &Stream[Q, A]{m, "/peer/" + name, serve}
	m.handlers[s.name] = func(stream grpc.ServerStream) error {
		var q Q
		if err := stream.RecvMsg(&q); err != nil {
			return err
		}
		// A gRPC send heeds only the caller, so serve gets a goroutine of its own.
		answers, ended := make(chan A), make(chan error, 1)
		go func() { ended <- serve(stream.Context(), q, Into(answers)) }()
		for {
			select {
			case answer := <-answers:
				if err := stream.SendMsg(&answer); err != nil {
					return err
				}
			case err := <-ended:
				return encodeError(err)
			}
		}
	}
	return s
}

// Into returns a Send that hands answers to a channel.
func Into[A any](answers chan<- A) Send[A] {
	return func(ctx context.Context, answer A) error {
		select {
		case answers <- answer:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Call runs the stream on a node to its end.
func (s *Stream[Q, A]) Call(ctx context.Context, to shard.NodeID, q Q, send Send[A]) error {
	if to == s.mesh.self {
		return s.serve(ctx, q, send)
	}
	conn, ctx, cancel := s.mesh.reach(ctx, to)
	defer cancel()
	if conn == nil {
		return context.Cause(ctx)
	}
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ServerStreams: true}, s.name)
	if err == nil {
		err = stream.SendMsg(&q)
	}
	for err == nil {
		var answer A
		if err = stream.RecvMsg(&answer); err == nil {
			if err := send(ctx, answer); err != nil {
				return err
			}
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return decodeError(ctx, err)
}

// Our own errors take codes beyond gRPC's.
const (
	codeMoved codes.Code = 100 + iota
	codeStale
	codeClasses
)

func encodeError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, fault.ErrMoved), errors.Is(err, context.Canceled):
		return status.Error(codeMoved, "")
	case errors.Is(err, context.DeadlineExceeded):
		return status.Error(codes.DeadlineExceeded, "")
	case errors.Is(err, fault.ErrStale):
		return status.Error(codeStale, "")
	}
	return status.Error(codeClasses+codes.Code(fault.ClassOf(err)), err.Error())
}

func decodeError(ctx context.Context, err error) error {
	switch s := status.Convert(err); {
	case err == nil:
		return nil
	case s.Code() >= codeClasses:
		return &fault.Error{Class: fault.Class(s.Code() - codeClasses), Err: errors.New(s.Message())}
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case s.Code() == codes.DeadlineExceeded: // the caller's own, which the other node saw first
		return context.DeadlineExceeded
	case s.Code() == codeStale:
		return fault.ErrStale
	case s.Code() == codeMoved:
		return fault.ErrMoved
	default:
		return fmt.Errorf("%w: %s", fault.ErrMoved, s.Message())
	}
}

const (
	streamWindow = 4 << 20
	connWindow   = 32 << 20
	socketBuffer = 256 << 10
)

func (m *Mesh) serverOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodec(msgpack{}), grpc.MaxRecvMsgSize(math.MaxInt32), grpc.WriteBufferSize(socketBuffer),
		grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connWindow), grpc.NumStreamWorkers(64),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			name, _ := grpc.MethodFromServerStream(stream)
			if handler := m.handlers[name]; handler != nil {
				return handler(stream)
			}
			return encodeError(fault.Refused.Errorf("node %s runs a release that lacks %s: finish the upgrade first", m.self, name))
		}),
	}
}

func clientOptions(dial func(context.Context, string) (net.Conn, error)) []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithContextDialer(dial), grpc.WithTransportCredentials(insecure.NewCredentials()), // dial has done the TLS
		grpc.WithDefaultCallOptions(grpc.ForceCodec(msgpack{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connWindow), grpc.WithWriteBufferSize(socketBuffer),
	}
}
