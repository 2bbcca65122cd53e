package server_test

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/testbed/demo"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
	"github.com/grainmill/grainmill/server"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var check = testbed.Check

// demoConfig starts a server that has the demo app linked in.
func demoConfig(t *testing.T) server.Config {
	return server.Config{
		Data: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "localhost:0", Actions: demo.Actions,
		Prepare: func(s *server.Server) error {
			_, err := s.DeploySource(t.Context(), "app.yaml", []byte(demo.YAML))
			return err
		},
	}
}

func start(t *testing.T, config server.Config) *server.Server {
	t.Helper()
	s, err := server.Start(config)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

func dial(t *testing.T, s *server.Server) *grpc.ClientConn {
	conn, err := grpc.NewClient(s.Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestListensOnlyOnLoopback(t *testing.T) {
	for _, config := range []server.Config{{Listen: ":0", HTTP: "127.0.0.1:0"}, {Listen: "127.0.0.1:0", HTTP: "0.0.0.0:0"}, {Listen: "[::]:0", HTTP: "127.0.0.1:0"}} {
		config.Data = t.TempDir()
		if s, err := server.Start(config); err == nil {
			s.Close()
			t.Errorf("it listens on %s and %s", config.Listen, config.HTTP)
		} else if !strings.Contains(err.Error(), "not on loopback") {
			t.Error(err)
		}
	}
}

func TestLinkedActionsSurviveARestart(t *testing.T) {
	config := demoConfig(t)
	for want := range int64(2) {
		s := start(t, config)
		reply, err := testbed.Dial(t, s.Addr()).Table("demo", "counters").Invoke(testbed.Context(t), "a", "work", client.Value{})
		if err != nil || reply.Int() != want+1 {
			t.Fatalf("the reply is %v, %v", reply, err)
		}
		check(t, s.Close())
		<-s.Done()

		// A start that fails lets go of the directory.
		broken := errors.New("broken")
		config.Prepare = func(*server.Server) error { return broken }
		if _, err := server.Start(config); !errors.Is(err, broken) {
			t.Fatal(err)
		}
		config.Prepare = nil
	}
}

func TestHealthAndReflection(t *testing.T) {
	ctx, conn := testbed.Context(t), dial(t, start(t, demoConfig(t)))
	for _, service := range []string{"", "grainmill.v1.Grainmill"} {
		health, err := grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{Service: service})
		if health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
			t.Errorf("%q is %v, %v", service, health, err)
		}
	}
	stream, err := grpc_reflection_v1.NewServerReflectionClient(conn).ServerReflectionInfo(ctx)
	check(t, err)
	check(t, stream.Send(&grpc_reflection_v1.ServerReflectionRequest{
		MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "grainmill.v1.Grainmill"},
	}))
	if response, err := stream.Recv(); len(response.GetFileDescriptorResponse().GetFileDescriptorProto()) != 2 {
		t.Errorf("reflection gave %v, %v", response, err)
	}
}

func jsonValue(text string) *pb.Value { return &pb.Value{Kind: &pb.Value_Json{Json: text}} }

// This is the API as a client in another language uses it.
func TestPlainGRPC(t *testing.T) {
	ctx, conn := testbed.Context(t), dial(t, start(t, demoConfig(t)))
	rpc := pb.NewGrainmillClient(conn)
	good := &pb.Event{Key: []byte("a"), Payload: jsonValue(` {"n": 2} `)}
	_, err := rpc.Append(ctx, &pb.AppendRequest{App: "demo", Topic: "adds", Events: []*pb.Event{good, {Payload: jsonValue("{")}}})
	if s := status.Convert(err); s.Code() != codes.InvalidArgument || s.Details()[0].(*pb.Error).BadEvents[0].Index != 1 {
		t.Fatalf("bad JSON gave %v", err)
	}
	if appended, err := rpc.Append(ctx, &pb.AppendRequest{App: "demo", Topic: "adds", Events: []*pb.Event{good, good}}); appended.GetAccepted() != 2 {
		t.Fatalf("appended %v, %v", appended, err)
	}
	_, err = rpc.Wait(ctx, &pb.WaitRequest{App: "demo"})
	check(t, err)
	call := func(action, payload string) *pb.InvokeRequest {
		return &pb.InvokeRequest{App: "demo", Table: "counters", Key: []byte("a"), Action: action, Payload: jsonValue(payload)}
	}
	if response, err := rpc.Invoke(ctx, call("add", `{"n":1}`)); response.GetReply().GetInt() != 5 {
		t.Fatalf("add gave %v, %v", response, err)
	}
	for code, request := range map[codes.Code]*pb.InvokeRequest{
		codes.Aborted: call("work", `{"reject":"x"}`), codes.Unknown: call("work", `{"fail":"x"}`), codes.NotFound: call("nothing", "1"),
		codes.PermissionDenied: call("hidden", "1"), codes.InvalidArgument: call("echo", ""),
	} {
		if _, err := rpc.Invoke(ctx, request); status.Code(err) != code {
			t.Errorf("%v gave %v, want %v", request, err, code)
		}
	}
	for _, request := range []*pb.AppendRequest{{Packed: []byte{0, 200}}, {Packed: []byte{0, 0, 0}, Events: []*pb.Event{good}}} {
		request.App, request.Topic = "demo", "notes"
		if _, err := rpc.Append(ctx, request); status.Code(err) != codes.InvalidArgument {
			t.Errorf("%v gave %v", request, err)
		}
	}
	if _, err := pb.NewAdminClient(conn).Remove(ctx, &pb.RemoveRequest{App: "demo"}); status.Code(err) != codes.Unauthenticated {
		t.Errorf("a removal with no token gave %v", err)
	}

	// A client that closes its side of a stream still gets its results.
	stream, err := rpc.InvokeStream(ctx)
	check(t, err)
	check(t, stream.Send(&pb.InvokeStreamRequest{Calls: []*pb.InvokeStreamRequest_Call{{Tag: 1, Request: call("echo", "1")}, {Tag: 2, Request: call("echo", "2")}}}))
	check(t, stream.CloseSend())
	var replies []int64
	for {
		response, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		}
		check(t, err)
		for _, result := range response.Results {
			replies = append(replies, result.Reply.GetInt()*10+int64(result.Tag))
		}
	}
	if slices.Sort(replies); !slices.Equal(replies, []int64{11, 22}) {
		t.Errorf("the stream gave %v", replies)
	}
}
