package connector_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/server"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var check = testbed.Check

func equal(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func contains(t *testing.T, got any, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("%q lacks %q", fmt.Sprint(got), want)
		}
	}
}

func hasCode(t *testing.T, err error, want codes.Code, texts ...string) {
	t.Helper()
	if status.Code(err) != want {
		t.Errorf("got %v, want %v", err, want)
	}
	contains(t, err, texts...)
}

// bed is a server in this process, with one app named "app".
type bed struct {
	*testing.T
	*server.Server
	config server.Config
	client *client.Client
	ctx    context.Context
	log    testbed.Log
}

func start(t *testing.T, config server.Config) *bed {
	b := &bed{T: t, config: config, ctx: testbed.Context(t)}
	b.config.Data, b.config.Listen, b.config.HTTP = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
	b.config.Logger = slog.New(slog.NewTextHandler(&b.log, nil))
	b.open()
	t.Cleanup(b.close)
	return b
}

func (b *bed) open() {
	b.Server = testbed.Must(server.Start(b.config))
	b.client = testbed.Must(b.Client())
}

func (b *bed) close() { check(b.T, errors.Join(b.client.Close(context.Background()), b.Close())) }

// run starts a server with an app.
func run(t *testing.T, format string, args ...any) *bed {
	t.Helper()
	b := start(t, server.Config{})
	check(t, b.deploy(format, args...))
	return b
}

// deploy takes an app.yaml less its name, or a .siddhi file.
func (b *bed) deploy(format string, args ...any) error {
	name, text := "testdata/app.siddhi", strings.ReplaceAll(fmt.Sprintf(format, args...), "\t", "")
	if !strings.Contains(text, ");") {
		if name = "testdata/app.yaml"; !strings.Contains(text, "app_name") {
			text = "app_name: app\n" + text
		}
	}
	_, err := b.DeploySource(b.ctx, name, []byte(text))
	return err
}

// append keys each payload by its field "key", if it has one.
func (b *bed) append(topic string, payloads ...string) {
	b.Helper()
	var events []client.Event
	for _, text := range payloads {
		payload := testbed.Must(value.ParseJSON(text))
		events = append(events, client.Event{Key: value.Field(payload, "key").Text(), Payload: payload})
	}
	check(b.T, b.client.Topic("app", topic).Append(b.ctx, events...))
}

func (b *bed) events(topic string) []client.LoggedEvent {
	return testbed.Collect(b, b.client.Topic("app", topic).Read(b.ctx, client.Oldest()))
}

func (b *bed) read(topic string) (payloads []string) {
	for _, e := range b.events(topic) {
		payloads = append(payloads, e.Payload.String())
	}
	return payloads
}

func (b *bed) wait() { b.Helper(); check(b.T, b.client.Wait(b.ctx, "app")) }

func (b *bed) status() client.Status { return testbed.Must(b.client.Status(b.ctx, "app")) }

// blocked waits until a sink has failed, and returns why.
func (b *bed) blocked() string {
	b.Helper()
	var s client.Status
	testbed.Eventually(b, "a blocked sink", func() bool { s = b.status(); return s.BlockedCount > 0 })
	return s.Blocked[0].Error
}

// drain waits until no sink is blocked or behind.
func (b *bed) drain() {
	b.Helper()
	testbed.Eventually(b, "the sinks", func() bool { return testbed.Must(b.client.Settle(b.ctx, "app")).BlockedCount == 0 })
}

func (b *bed) dead() []client.DeadLetter {
	return testbed.Collect(b, b.client.DeadLetters(b.ctx, "app"))
}

func (b *bed) retryDead() {
	testbed.Must(b.client.RetryDead(b.ctx, "app", client.DeadSelection{All: true}))
	b.drain()
}

// The peers below use protobuf's own codec on dynamic messages, and none of the connectors' coding.

var gauge = testbed.Must(service.Load(func() []byte {
	d, _, err := service.Compile("testdata", []string{"gauge.proto"})
	return testbed.Must(d, err)
}()))

func methodAt(path string) protoreflect.MethodDescriptor {
	name := protoreflect.FullName(strings.ReplaceAll(path[1:], "/", "."))
	found, err := gauge.FindDescriptorByName(name)
	if err != nil {
		found = testbed.Must(service.EventFiles().FindDescriptorByName(name))
	}
	return found.(protoreflect.MethodDescriptor)
}

func parse(d protoreflect.MessageDescriptor, text string) proto.Message {
	m := dynamicpb.NewMessage(d)
	if err := protojson.Unmarshal([]byte(text), m); err != nil {
		panic(err)
	}
	return m
}

func jsonOf(m proto.Message) string {
	var members any
	_ = testbed.Must(value.ParseJSON(protojson.Format(m))).Decode(&members)
	return testbed.Must(value.Marshal(members)).String()
}

const (
	process = "/eventservice.EventService/process"
	consume = "/eventservice.EventService/consume"
)

// event returns an Event in JSON. The headers are names and values in turn.
func event(payload string, headers ...string) string {
	named := map[string]string{}
	for pair := range slices.Chunk(headers, 2) {
		named[pair[0]] = pair[1]
	}
	return testbed.Must(value.Marshal(map[string]any{"payload": payload, "headers": named})).String()
}

func member(text string, path ...string) string {
	v := testbed.Must(value.ParseJSON(text))
	for _, name := range path {
		v = value.Field(v, name)
	}
	return v.Text()
}

type caller struct {
	*grpc.ClientConn
	ctx context.Context
}

func dial(t *testing.T, addr string, options ...grpc.DialOption) caller {
	conn := testbed.Must(grpc.NewClient(addr, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...))
	t.Cleanup(func() { conn.Close() })
	return caller{conn, testbed.Context(t)}
}

func (c caller) with(pairs ...string) caller {
	return caller{c.ClientConn, metadata.AppendToOutgoingContext(c.ctx, pairs...)}
}

type stream struct {
	grpc.ClientStream
	method protoreflect.MethodDescriptor
	err    error
}

func (c caller) open(path string) stream {
	s, err := c.NewStream(c.ctx, &grpc.StreamDesc{ClientStreams: true}, path)
	return stream{s, methodAt(path), err}
}

func (s stream) send(messages ...string) stream {
	for i := 0; i < len(messages) && s.err == nil; i++ {
		_ = s.SendMsg(parse(s.method.Input(), messages[i])) // end gives the outcome
	}
	return s
}

func (s stream) end() (string, error) {
	if s.err != nil {
		return "", s.err
	}
	response := dynamicpb.NewMessage(s.method.Output())
	_ = s.CloseSend()
	err := s.RecvMsg(response)
	return jsonOf(response), err
}

func (c caller) call(path string, messages ...string) (string, error) {
	return c.open(path).send(messages...).end()
}

func (c caller) fail(path string, messages ...string) error {
	_, err := c.call(path, messages...)
	return err
}

// received is one message that a peer got.
type received struct {
	path, message string
	md            metadata.MD
	call          int
	ctx           context.Context
}

// peer is a gRPC server. Like Siddhi, it answers consume after one message, unless it readsAll.
type peer struct {
	addr     string
	answer   func(received) (string, error)
	readsAll bool
	options  []grpc.ServerOption
	server   *grpc.Server

	mu    sync.Mutex
	calls int
	got   []received
}

func (p *peer) start(t *testing.T) *peer {
	if p.addr == "" {
		p.addr = testbed.FreeAddr(t)
	}
	server, port := grpc.NewServer(append(p.options, grpc.UnknownServiceHandler(p.handle))...), testbed.Must(net.Listen("tcp", p.addr))
	go func() { _ = server.Serve(port) }()
	p.server = server
	t.Cleanup(server.Stop)
	return p
}

func (p *peer) handle(_ any, s grpc.ServerStream) error {
	r, response := received{ctx: s.Context()}, "{}"
	r.path, _ = grpc.MethodFromServerStream(s)
	r.md, _ = metadata.FromIncomingContext(s.Context())
	p.mu.Lock()
	p.calls++
	r.call = p.calls
	p.mu.Unlock()
	method := methodAt(r.path)
	for more := true; more; more = method.IsStreamingClient() && (r.path != consume || p.readsAll) {
		m := dynamicpb.NewMessage(method.Input())
		err := s.RecvMsg(m)
		if errors.Is(err, io.EOF) {
			break
		}
		if r.message = jsonOf(m); err == nil && p.answer != nil {
			response, err = p.answer(r)
		}
		if err != nil {
			return err
		}
		p.mu.Lock()
		p.got = append(p.got, r)
		p.mu.Unlock()
	}
	return s.SendMsg(parse(method.Output(), response))
}

func (p *peer) all() []received {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.got)
}

// messages returns a text member of each message, or with no path the whole of it.
func (p *peer) messages(path ...string) (messages []string) {
	for _, r := range p.all() {
		if len(path) > 0 {
			r.message = member(r.message, path...)
		}
		messages = append(messages, r.message)
	}
	return messages
}

func echo(r received) (string, error) { return event(member(r.message, "payload")), nil }
