package sink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
)

// retryPolicy is gRPC's own retry, within one attempt of the sink.
const retryPolicy = `{"methodConfig": [{"name": [{}], "retryPolicy": {"maxAttempts": %d, "initialBackoff": "0.05s",
	"maxBackoff": "1s", "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]}}]}`

type grpcTransport struct {
	*connector.Sink
	conn *grpc.ClientConn
	path string
	// retryRoom is the channel's retry buffer. gRPC for Go bounds only that of each call.
	retryRoom *semaphore.Weighted
}

func newGRPC(s *connector.Sink, secrets *connector.Secrets, config *tls.Config) (transport, error) {
	address, err := secrets.Resolve(s.Method.Address)
	if err == nil {
		err = connector.CheckAddress(address)
	}
	if err != nil {
		return nil, err
	}
	security := insecure.NewCredentials()
	if config != nil {
		security = credentials.NewTLS(config)
	}
	// The passthrough scheme looks a name up at each dial, so an endpoint that has moved is found at once.
	conn, err := grpc.NewClient("passthrough:///"+address, append(channelOptions(s.Channel), grpc.WithTransportCredentials(security))...)
	return &grpcTransport{Sink: s, conn: conn, path: s.Method.Path(), retryRoom: semaphore.NewWeighted(int64(s.Channel.RetryBuffer))}, err
}

func channelOptions(c app.Channel) []grpc.DialOption {
	options := []grpc.DialOption{
		grpc.WithIdleTimeout(c.IdleTimeout),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(frame.Codec()), grpc.MaxCallRecvMsgSize(limit.Value)),
		// The dispatcher spaces the attempts out, and each should find a fresh try at the connection.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff: backoff.Config{BaseDelay: 20 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second}, MinConnectTimeout: 20 * time.Second,
		}),
	}
	if c.KeepAliveTime > 0 {
		options = append(options, grpc.WithKeepaliveParams(keepalive.ClientParameters{
			Time: c.KeepAliveTime, Timeout: c.KeepAliveTimeout, PermitWithoutStream: c.KeepAliveWithoutCalls,
		}))
	}
	if !c.Retry || c.MaxAttempts < 2 {
		return append(options, grpc.WithDisableRetry())
	}
	return append(options, grpc.WithMaxCallAttempts(c.MaxAttempts), grpc.WithDefaultServiceConfig(fmt.Sprintf(retryPolicy, c.MaxAttempts)))
}

func (g *grpcTransport) close() { _ = g.conn.Close() }

func (g *grpcTransport) send(ctx context.Context, requests []request) (response service.Event, _ error) {
	frames, size := make([]frame.Frame, len(requests)), 0
	for i, r := range requests {
		if frames[i] = r.body; g.Method.Own == nil {
			headers := append(r.inline, service.Header{Name: service.ID, Value: r.id})
			if g.Method.Sequence != "" {
				headers = append(headers, service.Header{Name: service.Sequence, Value: g.Method.Sequence})
			}
			frames[i] = service.Event{Payload: wire.View(r.body), Headers: headers}.Marshal()
		}
		size += len(frames[i])
	}
	buffer := g.Channel.CallBuffer
	if g.Channel.Retry {
		if size <= buffer && g.retryRoom.TryAcquire(int64(size)) {
			defer g.retryRoom.Release(int64(size))
		} else {
			buffer = 0
		}
	}
	var (
		reply  frame.Frame
		header metadata.MD
	)
	options := []grpc.CallOption{grpc.MaxRetryRPCBufferSize(buffer)}
	wantsHeaders := g.Response != nil && len(g.Response.Properties) > 0
	if wantsHeaders {
		options = append(options, grpc.Header(&header))
	}
	if err := g.call(metadata.NewOutgoingContext(ctx, g.metadata(requests)), frames, &reply, options); err != nil {
		return response, explain(err)
	}
	if g.Method.Own != nil || response.Unmarshal(reply) != nil {
		response = service.Event{Payload: wire.View(reply)}
	}
	for name, values := range header {
		response.Headers = append(response.Headers, service.Header{Name: name, Value: values[0]})
	}
	return response, nil
}

// metadata takes the headers of the first request. A sink whose headers vary sends each event alone.
func (g *grpcTransport) metadata(requests []request) metadata.MD {
	md := make(metadata.MD, len(requests[0].outer)+1)
	for _, h := range requests[0].outer {
		md.Append(h.Name, h.Value)
	}
	switch {
	case !g.Streams():
		md.Set(service.ID, requests[0].id)
	case g.Method.Own != nil:
		ids := make([]string, len(requests))
		for i, r := range requests {
			ids[i] = r.id
		}
		md.Set(service.IDs, strings.Join(ids, ","))
	}
	return md
}

var errCutShort = errors.New("the endpoint answered before the stream had ended, so it may not have read it all")

// call ends each stream after its batch, since only its status says that the events have arrived.
func (g *grpcTransport) call(ctx context.Context, frames []frame.Frame, reply *frame.Frame, options []grpc.CallOption) error {
	if len(frames) == 1 { // on the wire, the same as a stream of one
		return g.conn.Invoke(ctx, g.path, &frames[0], reply, options...)
	}
	stream, err := g.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true}, g.path, options...)
	if err != nil {
		return err
	}
	for i := 0; i < len(frames) && err == nil; i++ {
		err = stream.SendMsg(&frames[i])
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	cut := err != nil
	_ = stream.CloseSend() // it never fails
	if err := stream.RecvMsg(reply); err != nil || !cut {
		return err
	}
	return errCutShort
}

func explain(err error) error {
	switch s, ok := status.FromError(err); {
	case !ok:
		return err
	case s.Code() == codes.InvalidArgument:
		return refusal{fmt.Errorf("%s: %s", s.Code(), s.Message())}
	default:
		return fmt.Errorf("%s: %s", s.Code(), s.Message())
	}
}
