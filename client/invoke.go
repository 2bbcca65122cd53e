package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"sync"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// InvokeOption is a setting for [Table.Invoke].
type InvokeOption func(*invokeSettings)

type invokeSettings struct {
	id      string
	headers map[string]string
}

// WithID gives a call an idempotency key: for 24 hours, a call with the same key to the same grain and
// action gets the first one's reply or rejection.
func WithID(id string) InvokeOption { return func(s *invokeSettings) { s.id = id } }

// WithHeaders gives a call headers, which the action finds in its message.
func WithHeaders(headers map[string]string) InvokeOption {
	return func(s *invokeSettings) { s.headers = headers }
}

// Invoke runs an action on a grain, and returns its reply once the turn is committed. The error is
// [ErrRejected] or [ErrFailed] if it comes from the handler.
func (t *Table) Invoke(ctx context.Context, key, action string, payload Value, options ...InvokeOption) (Value, error) {
	var s invokeSettings
	for _, set := range options {
		set(&s)
	}
	// A call that gRPC cannot carry would fail all the others in its stream.
	request := &pb.InvokeRequest{
		App: api.Text(t.app), Table: api.Text(t.name), Key: wire.Bytes(key), Action: api.Text(action),
		Payload: api.EncodeValue(payload), Headers: api.EncodeHeaders(s.headers), Id: t.client.idOr(s.id),
	}
	size := 64 + len(t.app) + len(t.name) + len(key) + len(action) + value.Size(payload) + len(s.id)
	for name, text := range request.Headers {
		size += 16 + len(name) + len(text)
	}
	if err := limit.Check("the call", size, limit.Batch); err != nil {
		return Value{}, api.NewError(fault.Invalid, err.Error())
	}
	for r := t.client.retrier(); ; {
		reply, err := t.client.conn.pick(request).callStream().call(ctx, request, size)
		if err == nil {
			return reply, nil
		}
		if err := r.again(ctx, err); err != nil {
			return Value{}, err
		}
	}
}

// callStream carries all of a client's calls to one node, so that concurrent ones share messages and system calls.
type callStream struct {
	outbox *api.Outbox[*pb.InvokeStreamRequest_Call] // a call with no request abandons its tag
	broken chan struct{}
	err    error // set before broken is closed

	mu      sync.Mutex
	lastTag uint64
	waiting map[uint64]chan<- *pb.InvokeStreamResponse_Result
}

// callStream returns the current stream, and opens one if there is none or it has broken.
func (l *link) callStream() *callStream {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.calls == nil {
		s := &callStream{
			outbox:  api.NewOutbox[*pb.InvokeStreamRequest_Call](),
			broken:  make(chan struct{}),
			waiting: map[uint64]chan<- *pb.InvokeStreamResponse_Result{},
		}
		l.calls = s
		go func() {
			s.err = s.run(l)
			l.mu.Lock()
			l.calls = nil
			l.mu.Unlock()
			close(s.broken)
		}()
	}
	return l.calls
}

func (s *callStream) call(ctx context.Context, request *pb.InvokeRequest, size int) (Value, error) {
	if err := ctx.Err(); err != nil {
		return Value{}, err
	}
	answer := make(chan *pb.InvokeStreamResponse_Result, 1)
	s.mu.Lock()
	s.lastTag++
	tag := s.lastTag
	s.waiting[tag] = answer
	s.mu.Unlock()
	s.outbox.Put(&pb.InvokeStreamRequest_Call{Tag: tag, Request: request}, size)

	select {
	case result := <-answer:
		if result.Error != nil {
			return Value{}, api.DecodeError(result.Error)
		}
		return api.DecodeValue(result.Reply), nil
	case <-s.broken:
		return Value{}, s.err
	case <-ctx.Done():
		s.mu.Lock()
		delete(s.waiting, tag)
		s.mu.Unlock()
		s.outbox.Put(&pb.InvokeStreamRequest_Call{Tag: tag}, 16)
		return Value{}, ctx.Err()
	}
}

// run hands out results until the stream breaks.
func (s *callStream) run(l *link) error {
	ctx, cancel := context.WithCancel(l.endpoint.router.life)
	defer cancel()
	stream, err := pb.NewGrainmillClient(l).InvokeStream(ctx)
	if err != nil {
		return err
	}
	go s.send(stream)
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return cmp.Or[error](ctx.Err(), api.NewError(fault.Unavailable, "the server ended the stream"))
		} else if err != nil {
			return err
		}
		s.mu.Lock()
		for _, result := range response.Results {
			if answer, ok := s.waiting[result.Tag]; ok {
				delete(s.waiting, result.Tag)
				answer <- result
			}
		}
		s.mu.Unlock()
	}
}

func (s *callStream) send(stream pb.Grainmill_InvokeStreamClient) {
	for {
		calls, _ := s.outbox.Take(s.broken)
		if len(calls) == 0 {
			return
		}
		request := &pb.InvokeStreamRequest{Calls: calls[:0]}
		for _, call := range calls {
			if call.Request == nil {
				request.Abandoned = append(request.Abandoned, call.Tag)
			} else {
				request.Calls = append(request.Calls, call)
			}
		}
		if stream.Send(request) != nil {
			return // Recv gives the cause
		}
	}
}
