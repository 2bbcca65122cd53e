package source

import (
	"cmp"
	"context"
	"errors"
	"io"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
)

// call is one gRPC call of a source.
type call struct {
	sources *Sources
	life    context.Context // ends with the port
	stream  grpc.ServerStream
	md      metadata.MD
	// route picks the inlet of a message, and checks that the caller may use it.
	route  func(*message) (*inlet, error)
	events bool // its messages are Events of EventService

	metadataSize int
	ids          []string // of the messages to come
	transport    func(string) (string, bool)
}

// RegisterEventService serves EventService on the server's own gRPC port, which needs frame.Codec. Allow says
// whether the caller in a context has a right on an app.
func (s *Sources) RegisterEventService(g *grpc.Server, allow func(ctx context.Context, right auth.Right, app string) error) {
	handler := func(method string) grpc.StreamHandler {
		return func(_ any, stream grpc.ServerStream) error {
			c := &call{sources: s, life: s.Stopping, stream: stream, events: true}
			may := func(in *inlet) error { return allow(stream.Context(), in.right(), in.app) }
			c.route = func(m *message) (*inlet, error) {
				return s.shared.Load().find(method, c.nameIn(m, service.StreamID, service.Sequence), may)
			}
			return c.serve(method == service.Consume)
		}
	}
	for _, name := range service.EventServices {
		g.RegisterService(&grpc.ServiceDesc{ServiceName: name, Streams: []grpc.StreamDesc{
			// gRPC runs the stream interceptor, which identifies the caller, only for a method that streams.
			{StreamName: service.Process, Handler: handler(service.Process), ClientStreams: true},
			{StreamName: service.Consume, Handler: handler(service.Consume), ClientStreams: true},
		}}, nil)
	}
}

// nameIn returns the first of these headers that the message or its call has.
func (c *call) nameIn(m *message, headers ...string) string {
	for _, header := range headers {
		if name := m.headers.Get(header); name != "" {
			return name
		}
		if name, _ := c.transport(header); name != "" {
			return name
		}
	}
	return ""
}

func (c *call) serve(streams bool) error {
	c.md, _ = metadata.FromIncomingContext(c.stream.Context())
	for name, values := range c.md {
		for _, text := range values {
			c.metadataSize += len(name) + len(text) + 32 // as HTTP/2 counts
		}
	}
	c.transport = func(name string) (string, bool) {
		values := c.md.Get(name)
		return strings.Join(values, ","), len(values) > 0
	}
	if c.ids = c.md.Get(service.ID); len(c.ids) == 0 {
		if list, ok := c.transport(service.IDs); ok {
			c.ids = strings.Split(list, ",")
		}
	}
	serve := c.answer
	if streams {
		serve = c.consume
	}
	response, err := serve()
	if _, isStatus := status.FromError(err); !isStatus && refuses(err) {
		return status.Error(codes.InvalidArgument, api.Text(err.Error()))
	} else if err != nil {
		return api.ToStatus(err)
	}
	return c.stream.SendMsg(&response)
}

// open reads a message. Even with an error, it holds what could be read.
func (c *call) open(f frame.Frame) (m message, err error) {
	m = message{body: wire.View(f), transport: c.transport}
	if len(c.ids) > 0 {
		m.id, c.ids = strings.TrimSpace(c.ids[0]), c.ids[1:]
	}
	if !c.events {
		return m, nil
	}
	var e service.Event
	if err := e.Unmarshal(f); err != nil {
		return m, fault.Invalid.Errorf("%w", err)
	}
	m.body, m.headers, m.id = e.Payload, e.Headers, cmp.Or(e.Headers.Get(service.ID), m.id)
	return m, nil
}

func (c *call) checkSize(in *inlet, f frame.Frame) error {
	err := limit.Check("the message", len(f), in.MaxMessage)
	if in.MaxMetadata > 0 {
		err = cmp.Or(err, limit.Check("the metadata", c.metadataSize, in.MaxMetadata))
	}
	return err
}

func (c *call) answer() (frame.Frame, error) {
	var f frame.Frame
	if err := c.stream.RecvMsg(&f); errors.Is(err, io.EOF) {
		return nil, fault.Invalid.Errorf("the call has no message")
	} else if err != nil {
		return nil, err
	}
	c.sources.catchUp()
	m, err := c.open(f)
	if err != nil {
		return nil, err
	}
	in, err := c.route(&m)
	if err != nil {
		return nil, err
	}
	if err := c.checkSize(in, f); err != nil {
		return nil, status.Error(codes.ResourceExhausted, err.Error())
	}
	body, err := in.answer(c.stream.Context(), c.sources.Engine, &m)
	if c.events {
		body = service.Event{Payload: wire.View(body)}.Marshal()
	}
	return body, err
}
