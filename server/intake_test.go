package server_test

import (
	"context"
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/testbed"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
	"github.com/grainmill/grainmill/server"
)

// beginUpload sends only the prefix of a request, as a client on a slow network has at first. The call's code
// goes to ended.
func beginUpload(ctx context.Context, t *testing.T, s *server.Server, method string, size int, ended chan<- codes.Code) {
	body, upload := io.Pipe()
	context.AfterFunc(ctx, func() { upload.CloseWithError(ctx.Err()) })
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.Addr()+method, body)
	check(t, err)
	request.Header.Set("Content-Type", "application/grpc")
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	t.Cleanup(transport.CloseIdleConnections)
	go func() {
		if response, err := transport.RoundTrip(request); err == nil {
			code, _ := strconv.Atoi(response.Header.Get("Grpc-Status"))
			ended <- codes.Code(code)
			response.Body.Close()
		}
	}()
	_, err = upload.Write(binary.BigEndian.AppendUint32([]byte{0}, uint32(size)))
	check(t, err)
}

func echo(t *testing.T, conn *grpc.ClientConn, size int, options ...grpc.CallOption) codes.Code {
	t.Helper()
	text := strings.Repeat("x", size)
	request := &pb.InvokeRequest{App: "demo", Table: "counters", Action: "echo", Payload: &pb.Value{Kind: &pb.Value_Text{Text: text}}}
	response, err := pb.NewGrainmillClient(conn).Invoke(testbed.Context(t), request, options...)
	if err == nil && response.Reply.GetText() != text {
		t.Errorf("the reply to %d bytes has %d", size, len(response.Reply.GetText()))
	}
	return status.Code(err)
}

func wantCode(t *testing.T, what string, got, want codes.Code) {
	t.Helper()
	if got != want {
		t.Fatalf("%s gave %v, want %v", what, got, want)
	}
}

func TestLargeRequestsCountBeforeTheyArrive(t *testing.T) {
	s := start(t, demoConfig(t))
	conn, zipped := dial(t, s), grpc.UseCompressor(gzip.Name)
	ctx, giveUp := context.WithCancel(testbed.Context(t))
	defer giveUp()

	const uploads = limit.NodeInFlight/api.MaxMessage + 1
	ended := make(chan codes.Code, uploads)
	beginUpload(ctx, t, s, pb.Grainmill_Append_FullMethodName, api.MaxMessage+1, ended)
	wantCode(t, "a request past the limit", <-ended, codes.ResourceExhausted)
	for range uploads {
		beginUpload(ctx, t, s, pb.Grainmill_Append_FullMethodName, api.MaxMessage, ended)
	}
	wantCode(t, "one upload too many", <-ended, codes.Unavailable)
	beginUpload(ctx, t, s, "/eventservice.EventService/process", 1<<20, ended)
	wantCode(t, "a large event", <-ended, codes.Unavailable)
	wantCode(t, "a large call", echo(t, conn, 1<<20), codes.Unavailable)
	wantCode(t, "a large call that compresses well", echo(t, conn, 1<<20, zipped), codes.Unavailable)
	wantCode(t, "a small call", echo(t, conn, 60<<10), codes.OK)
	wantCode(t, "a small compressed call", echo(t, conn, 10, zipped), codes.OK)

	giveUp()
	for deadline := testbed.Context(t); s.HeldByIntake() && deadline.Err() == nil; {
		time.Sleep(time.Millisecond)
	}
	wantCode(t, "a large call", echo(t, conn, 1<<20+1), codes.OK)
	wantCode(t, "a large compressed call", echo(t, conn, 1<<20, zipped), codes.OK)
	wantCode(t, "a compressed call past the limit", echo(t, conn, api.MaxMessage, zipped), codes.ResourceExhausted)
	if s.HeldByIntake() {
		t.Error("calls that were answered still count")
	}
}

func TestAUnaryCallTakesOneMessage(t *testing.T) {
	conn := dial(t, start(t, demoConfig(t)))
	for messages, want := range []codes.Code{codes.Internal, codes.OK, codes.Internal} {
		stream, err := conn.NewStream(testbed.Context(t), &grpc.StreamDesc{ClientStreams: true}, pb.Grainmill_Apps_FullMethodName)
		check(t, err)
		for range messages {
			check(t, stream.SendMsg(&pb.AppsRequest{}))
		}
		check(t, stream.CloseSend())
		wantCode(t, strconv.Itoa(messages)+" messages", status.Code(stream.RecvMsg(&pb.AppsResponse{})), want)
	}
}

func TestAStalledRequestGivesUpItsRoom(t *testing.T) {
	config := demoConfig(t)
	config.Prepare = func(s *server.Server) error { s.SetIntakePatience(10 * time.Millisecond); return nil }
	s, ended := start(t, config), make(chan codes.Code, 1)
	beginUpload(testbed.Context(t), t, s, pb.Grainmill_Write_FullMethodName, 1<<20, ended)
	wantCode(t, "a stalled request", <-ended, codes.Unavailable)
	for deadline := testbed.Context(t); s.HeldByIntake(); time.Sleep(time.Millisecond) {
		check(t, deadline.Err())
	}
}
