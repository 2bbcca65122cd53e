package server

import (
	"context"
	"errors"
	"io"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/stack"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// What one stream may hold in calls that are running and results that are unsent. Past that, a call is
// answered as unavailable. It cannot be left to wait, since the stream must be read for abandoned calls.
const (
	maxStreamCalls = 1 << 16
	maxStreamBytes = limit.NodeInFlight / 2
)

type callResult = pb.InvokeStreamResponse_Result

// callStream runs the calls of one InvokeStream.
type callStream struct {
	service *service
	caller  *caller
	stream  pb.Grainmill_InvokeStreamServer
	results *api.Outbox[*callResult]
	running sync.WaitGroup

	mu      sync.Mutex
	sent    sync.Cond
	ended   bool
	cancels map[uint64]context.CancelFunc
	bytes   int // of running calls and unsent results
	unsent  int
}

func (s *service) InvokeStream(stream pb.Grainmill_InvokeStreamServer) error {
	return s.untilStopping(stream.Context(), func(ctx context.Context) error {
		c := &callStream{service: s, caller: callerOf(ctx), stream: stream, results: api.NewOutbox[*callResult](), cancels: map[uint64]context.CancelFunc{}}
		c.sent.L = &c.mu
		defer c.end()
		ctx, finish := context.WithCancelCause(ctx)
		defer finish(nil)
		go func() { finish(c.receive()) }() // Recv ends only when the handler returns
		if err := c.send(ctx); err != nil {
			return err
		}
		if err := context.Cause(ctx); !errors.Is(err, io.EOF) {
			return err
		}
		return nil
	})
}

// receive starts calls. If the client closes its side, it returns io.EOF once all have their results.
func (c *callStream) receive() error {
	for {
		request, err := c.stream.Recv()
		if err != nil {
			if errors.Is(err, io.EOF) {
				c.running.Wait()
			}
			return err
		}
		c.mu.Lock()
		for c.unsent > maxStreamCalls && !c.ended { // the client does not read
			c.sent.Wait()
		}
		for _, call := range request.Calls {
			c.start(call)
		}
		for _, tag := range request.Abandoned {
			if cancel, ok := c.cancels[tag]; ok {
				cancel()
			}
		}
		c.mu.Unlock()
	}
}

// start is called with c.mu held.
func (c *callStream) start(call *pb.InvokeStreamRequest_Call) {
	switch _, taken := c.cancels[call.Tag]; {
	case c.ended:
		return
	case taken || call.Request == nil:
		c.answer(call.Tag, nil, fault.Invalid.Errorf("call %d has no request, or its tag is in use", call.Tag))
		return
	case len(c.cancels) >= maxStreamCalls || c.bytes >= maxStreamBytes:
		c.answer(call.Tag, nil, fault.Unavailable.Errorf("too many calls are open on this stream"))
		return
	}
	if err := c.caller.check(invokers, call.Request.App); err != nil {
		c.answer(call.Tag, nil, err)
		return
	}
	ctx, cancel := context.WithCancel(context.Background()) // end cancels it
	size := proto.Size(call.Request)
	c.cancels[call.Tag], c.bytes = cancel, c.bytes+size
	c.running.Go(func() {
		defer cancel()
		stack.Grow()
		response, err := c.service.Invoke(ctx, call.Request)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.cancels, call.Tag)
		if c.bytes -= size; ctx.Err() == nil {
			c.answer(call.Tag, response.GetReply(), err)
		}
	})
}

// answer is called with c.mu held.
func (c *callStream) answer(tag uint64, reply *pb.Value, err error) {
	if c.bytes >= maxStreamBytes && c.unsent > 0 && reply != nil { // a repeat of the call gets it
		reply, err = nil, fault.Unavailable.Errorf("too many replies on this stream are unread")
	}
	result := &callResult{Tag: tag, Reply: reply}
	if err != nil {
		result.Error = api.EncodeError(err)
	}
	size := proto.Size(result)
	c.bytes, c.unsent = c.bytes+size, c.unsent+1
	c.results.Put(result, size)
}

// send sends results until ctx has ended and none is left.
func (c *callStream) send(ctx context.Context) error {
	for {
		results, size := c.results.Take(ctx.Done())
		if len(results) == 0 {
			return nil
		}
		if err := c.stream.Send(&pb.InvokeStreamResponse{Results: results}); err != nil {
			return err
		}
		c.mu.Lock()
		c.bytes, c.unsent = c.bytes-size, c.unsent-len(results)
		c.mu.Unlock()
		c.sent.Signal()
	}
}

func (c *callStream) end() {
	c.mu.Lock()
	c.ended = true
	for _, cancel := range c.cancels {
		cancel()
	}
	c.mu.Unlock()
	c.sent.Signal()
	c.running.Wait()
}
