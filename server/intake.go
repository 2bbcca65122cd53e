package server

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"path"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
	rpc "github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/limit"
)

// intakePiece is the largest request that is not counted, and how much of a larger one is read at a time.
const intakePiece = 64 << 10

// intake bounds the memory of large unary gRPC requests, from their first bytes until they are answered.
//
// gRPC reads a whole request before any interceptor, codec or stats handler hears of it, and a tap sees only the
// headers, which do not give its size. A cap on the number of calls would hold up small ones, and would not bound
// large ones. So intake reads the request itself, and refuses it by the length in its prefix.
type intake struct {
	codec    encoding.CodecV2
	room     limit.Quota // under no app, as the request has yet to name one
	patience time.Duration
}

func newIntake(codec encoding.CodecV2) *intake {
	return &intake{codec: codec, room: limit.Quota{PerApp: limit.NodeInFlight, InAll: limit.NodeInFlight}, patience: bodyPatience}
}

// rawCall is what gRPC's transport stream offers beyond grpc.ServerTransportStream. gRPC does not promise these
// methods. A program that embeds the server with a version that lacks them loses the bound, and this package's
// tests fail.
type rawCall interface {
	ReadMessageHeader(prefix []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// intakeRegistrar registers services whose unary requests go through an intake.
type intakeRegistrar struct {
	server *grpc.Server
	intake *intake
}

func (r intakeRegistrar) RegisterService(desc *grpc.ServiceDesc, service any) {
	counted := *desc
	counted.Methods = slices.Clone(desc.Methods)
	for i, method := range desc.Methods {
		counted.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
			a := r.intake.begin(ctx)
			if a == nil {
				return method.Handler(service, ctx, decode, intercept)
			}
			defer a.end()
			return method.Handler(service, ctx, func(request any) error { return unreadable(a.receive(request)) }, intercept)
		}
	}
	r.server.RegisterService(&counted, service)
}

// intercept serves EventService's process, which is unary to its clients and registered as a stream.
func (in *intake) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	a := in.begin(stream.Context())
	if a == nil || path.Base(info.FullMethod) != rpc.Process {
		return handle(service, stream)
	}
	defer a.end()
	return handle(service, unaryStream{stream, a})
}

type unaryStream struct {
	grpc.ServerStream
	*arrival
}

func (s unaryStream) RecvMsg(request any) error { return s.receive(request) }

// arrival is the request of one call.
type arrival struct {
	*intake
	call   rawCall
	prefix [5]byte // whether it is compressed, and its length
	held   int
}

func (in *intake) begin(ctx context.Context) *arrival {
	if call, ok := grpc.ServerTransportStreamFromContext(ctx).(rawCall); ok {
		return &arrival{intake: in, call: call}
	}
	return nil
}

func (a *arrival) end() {
	if a.held > 0 {
		a.room.Give("", a.held)
	}
}

func (a *arrival) receive(request any) error {
	if err := a.call.ReadMessageHeader(a.prefix[:]); err != nil {
		return err
	}
	compressed, size := a.prefix[0] != 0, int(min(binary.BigEndian.Uint32(a.prefix[1:]), api.MaxMessage+1))
	if err := a.hold(size, size); err != nil {
		return err
	}
	data, err := a.read(size)
	defer data.Free()
	if err != nil {
		return unreadable(err)
	}
	plain := data
	if compressed {
		if plain, err = a.decompress(data); err != nil {
			return err
		}
	}
	return unreadable(a.codec.Unmarshal(plain, request))
}

// hold counts more bytes of a request that has come to size.
func (a *arrival) hold(size, more int) error {
	switch {
	case size <= intakePiece:
		return nil
	case size > api.MaxMessage:
		return status.Errorf(codes.ResourceExhausted, "the request is over the limit of %d bytes for a gRPC message", api.MaxMessage)
	case !a.room.Take("", more, 0):
		return status.Errorf(codes.Unavailable, "too many large requests are in flight: the limit is %d bytes for the node; send this one again later", a.room.InAll)
	}
	a.held += more
	return nil
}

// read ends the call if a large request stalls, since others may need its room.
func (a *arrival) read(size int) (data mem.BufferSlice, err error) {
	if size <= intakePiece {
		data, err = a.call.Read(size)
		return data, cmp.Or(err, a.readEnd())
	}
	stalled := time.AfterFunc(a.patience, func() {
		_ = a.call.WriteStatus(status.New(codes.Unavailable, "the request stopped arriving")) // the call may have ended
	})
	defer stalled.Stop()
	for ; size > 0; size -= intakePiece {
		piece, err := a.call.Read(min(size, intakePiece))
		if err != nil {
			return data, err
		}
		data = append(data, piece...)
		stalled.Reset(a.patience)
	}
	return data, a.readEnd()
}

// readEnd keeps a second message from being lost in silence.
func (a *arrival) readEnd() error {
	switch err := a.call.ReadMessageHeader(a.prefix[:]); {
	case errors.Is(err, io.EOF):
		return nil
	case err == nil:
		return errors.New("a unary call takes one message")
	default:
		return err
	}
}

// decompress counts a request as it grows, since nothing tells its size beforehand.
func (a *arrival) decompress(data mem.BufferSlice) (plain mem.BufferSlice, _ error) {
	compressor := encoding.GetCompressor(a.call.RecvCompress())
	if compressor == nil {
		return nil, status.Error(codes.Internal, "the request is compressed, and names no encoding")
	}
	compressed := data.Reader()
	defer compressed.Close()
	r, err := compressor.Decompress(compressed)
	for size := 0; err == nil; {
		var piece bytes.Buffer
		_, err = io.CopyN(&piece, r, intakePiece)
		size, plain = size+piece.Len(), append(plain, mem.SliceBuffer(piece.Bytes()))
		if err := a.hold(size, piece.Len()); err != nil {
			return nil, err
		}
	}
	if err != io.EOF { //nolint:errorlint // io.CopyN returns it bare
		return nil, unreadable(err)
	}
	return plain, nil
}

// unreadable gives gRPC's code for a request that is cut short or does not parse.
func unreadable(err error) error {
	if _, ok := status.FromError(err); ok {
		return err
	}
	return status.Errorf(codes.Internal, "read request: %v", err)
}
