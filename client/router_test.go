package client_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/testbed"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// relay forwards connections, and can swallow the bytes of some.
type relay struct {
	addr     string
	silenced atomic.Pointer[string]
}

// silence picks the connections whose first bytes hold text.
func (r *relay) silence(text string) { r.silenced.Store(&text) }

func startRelay(t *testing.T, target string) *relay {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { port.Close() })
	r := &relay{addr: port.Addr().String()}
	go func() {
		for conn, err := port.Accept(); err == nil; conn, err = port.Accept() {
			go r.forward(conn, target)
		}
	}()
	return r
}

func (r *relay) forward(conn net.Conn, target string) {
	defer conn.Close()
	first := make([]byte, 4<<10)
	n, _ := conn.Read(first)
	server, err := net.Dial("tcp", target)
	if first = first[:n]; err != nil {
		return
	}
	pass := func(to net.Conn, from io.Reader) {
		defer to.Close()
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if text := r.silenced.Load(); err == nil && (text == nil || !bytes.Contains(first, []byte(*text))) {
				_, err = to.Write(buffer[:n])
			}
			if err != nil {
				return
			}
		}
	}
	go pass(server, io.MultiReader(bytes.NewReader(first), conn))
	pass(conn, server)
}

// tracer records where the last call went, apart from probes.
type tracer struct {
	last   atomic.Value
	probes atomic.Int64
}

type tracedStream struct {
	grpc.ClientStream
	sent func()
}

func (s tracedStream) SendMsg(m any) error {
	s.sent()
	return s.ClientStream.SendMsg(m)
}

func (r *tracer) option() client.Option {
	note := func(conn *grpc.ClientConn) { r.last.Store(filepath.Base(conn.Target())) }
	return client.WithDialOptions(
		grpc.WithUnaryInterceptor(func(ctx context.Context, method string, q, a any, conn *grpc.ClientConn, call grpc.UnaryInvoker, o ...grpc.CallOption) error {
			if method == pb.Cluster_ClusterStatus_FullMethodName || method == grpc_health_v1.Health_Check_FullMethodName {
				r.probes.Add(1)
			} else {
				note(conn)
			}
			return call(ctx, method, q, a, conn, o...)
		}),
		grpc.WithStreamInterceptor(func(ctx context.Context, d *grpc.StreamDesc, conn *grpc.ClientConn, method string, open grpc.Streamer, o ...grpc.CallOption) (grpc.ClientStream, error) {
			stream, err := open(ctx, d, conn, method, o...)
			return tracedStream{stream, func() { note(conn) }}, err
		}))
}

func TestCallsGoToLeaders(t *testing.T) {
	t.Parallel()
	ctx, certs := testbed.Context(t), t.TempDir()
	for _, args := range [][]string{{"ca"}, {"node", "n"}} {
		if result := testbed.Run(t, testbed.Command(t, append([]string{"cert", "--dir", certs}, args...)...), ""); result.Code != 0 {
			t.Fatal(result.Stderr)
		}
	}
	config, err := client.LoadTLS(certs+"/ca.crt", "", "")
	check(t, err)
	cluster := testbed.NewCluster(t, []string{"--shards", "4", "--tls-ca", certs + "/ca.crt", "--tls-cert", certs + "/n.crt", "--tls-key", certs + "/n.key"}, client.WithTLS(config))
	first := cluster.Add()
	first.Must("", "deploy", testbed.DemoApp(t), "--token-file", cluster.TokenFile(), "--tls-ca", certs+"/ca.crt")

	var trace, pinnedTrace, blindTrace tracer
	c, pinned := first.Client(trace.option()), first.Client(pinnedTrace.option(), client.WithoutDiscovery())
	blind := first.Client(blindTrace.option(), client.WithTLS(&tls.Config{InsecureSkipVerify: true}))
	check(t, errors.Join(c.Ping(ctx), pinned.Ping(ctx), blind.Ping(ctx)))
	cluster.Add() // which the client has to notice by itself
	shards := cluster.Settle().Shards

	counters := c.Table("demo", "counters")
	for name, call := range map[string]func(key string) error{
		"append": func(key string) error {
			return c.Topic("demo", "notes").Append(ctx, client.Event{Key: key}, client.Event{Key: "other"})
		},
		"invoke": func(key string) error { _, err := counters.Invoke(ctx, key, "echo", client.Int(1)); return err },
		"put":    func(key string) error { return counters.Put(ctx, key, client.Int(1)) },
		"get": func(key string) error {
			check(t, pinned.Table("demo", "counters").Put(ctx, key, client.Int(1)))
			check(t, blind.Table("demo", "counters").Put(ctx, key, client.Int(1)))
			if pinnedTrace.last.Load() != first.Addr || blindTrace.last.Load() != first.Addr {
				t.Fatal("a client has used an address that it was not given")
			}
			_, err := counters.Get(ctx, key)
			return err
		},
	} {
		used := map[string]bool{}
		for i := range 12 {
			key := fmt.Sprint(i)
			leader := cluster.Node(shards[keyhash.Shard(key, 4)].Leader)
			testbed.Eventually(t, name+" to go to the leader", func() bool { check(t, call(key)); return trace.last.Load() == leader.Addr })
			used[leader.ID] = true
		}
		if len(used) != 2 {
			t.Errorf("the keys have %d leaders", len(used))
		}
	}
}

// A second client, which has to probe, serves as the clock.
func TestLoneServerIsAskedOnce(t *testing.T) {
	t.Parallel()
	ctx, s, _ := start(t)
	var lone, clock tracer
	c := s.Client(lone.option())
	testbed.Dial(t, s.Addr+","+s.Addr, clock.option())
	testbed.Eventually(t, "three rounds of probes", func() bool { check(t, c.Ping(ctx)); return clock.probes.Load() >= 6 })
	if lone.probes.Load() != 1 {
		t.Errorf("the server was probed %d times", lone.probes.Load())
	}
}

// mockNode claims an id, advertises addresses, and answers Get with its id.
type mockNode struct {
	pb.UnimplementedClusterServer
	pb.UnimplementedGrainmillServer
	id      string
	members []*pb.Member // the last leads
	checks  atomic.Int64
	tokens  atomic.Int64
	server  *grpc.Server
}

func startMock(t *testing.T, addr, id string, members ...*pb.Member) *mockNode {
	port, err := net.Listen("tcp", addr)
	check(t, err)
	m := &mockNode{id: id, members: members}
	m.server = grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, q any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		m.tokens.Add(int64(len(metadata.ValueFromIncomingContext(ctx, "authorization"))))
		if info.FullMethod == grpc_health_v1.Health_Check_FullMethodName {
			m.checks.Add(1)
		}
		_ = grpc.SetHeader(ctx, metadata.Pairs(api.NodeHeader, id))
		return handle(ctx, q)
	}))
	pb.RegisterClusterServer(m.server, m)
	pb.RegisterGrainmillServer(m.server, m)
	grpc_health_v1.RegisterHealthServer(m.server, health.NewServer())
	go func() { _ = m.server.Serve(port) }()
	t.Cleanup(m.server.Stop)
	return m
}

func (m *mockNode) ClusterStatus(context.Context, *pb.ClusterStatusRequest) (*pb.ClusterStatusResponse, error) {
	nodes := api.Each(m.members, func(member *pb.Member) *pb.Node { return &pb.Node{Member: member, Up: true, Ready: true} })
	return &pb.ClusterStatusResponse{Self: m.id, Nodes: nodes, Shards: []*pb.Shard{{Leader: m.members[len(m.members)-1].Id}}}, nil
}

func (m *mockNode) Get(context.Context, *pb.GetRequest) (*pb.GetResponse, error) {
	return &pb.GetResponse{Value: api.EncodeValue(client.Text(m.id))}, nil
}

func TestAdvertisedAddressesAreChecked(t *testing.T) {
	t.Parallel()
	ctx, given, advertised := testbed.Context(t), testbed.FreeAddr(t), testbed.FreeAddr(t)
	members := []*pb.Member{{Id: "home", Grpc: given}, {Id: "far", Grpc: "mill.example:5056"}, {Id: "odd", Grpc: "unix:///x"}, {Id: "leader", Grpc: advertised}}
	startMock(t, given, "home", members...)
	var strays sync.Map
	dialer := grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) {
		if !slices.Contains([]string{given, advertised}, addr) {
			strays.Store(addr, true)
			return nil, errors.New("not dialled")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", addr)
	})
	c := testbed.Dial(t, given, client.WithToken("secret"), client.WithDialOptions(dialer))
	answeredBy := func() string {
		v, err := c.Table("a", "t").Get(ctx, "k")
		check(t, err)
		return v.Text()
	}
	if who := answeredBy(); who != "home" {
		t.Fatalf("with the leader out of reach, %s answered", who)
	}
	leader := startMock(t, advertised, "leader", members...)
	testbed.Eventually(t, "the leader to be used", func() bool { return answeredBy() == "leader" })

	leader.server.Stop()
	stranger := startMock(t, advertised, "stranger", members...)
	testbed.Eventually(t, "the stranger to be checked", func() bool {
		if who := answeredBy(); who != "home" {
			t.Fatalf("%s answered", who)
		}
		return stranger.checks.Load() > 0
	})
	if answeredBy() != "home" || stranger.tokens.Load() > 0 {
		t.Errorf("the stranger was used, and shown the token %d times", stranger.tokens.Load())
	}
	for addr := range strays.Range {
		t.Errorf("a client in plain text has dialled %s", addr)
	}
}
