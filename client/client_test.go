package client_test

import (
	"context"
	"errors"
	"io"
	"iter"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func start(t *testing.T) (context.Context, *testbed.Server, *client.Client) {
	t.Helper()
	s := testbed.Start(t, "run", testbed.DemoApp(t))
	return testbed.Context(t), s, s.Client()
}

var check = testbed.Check

func wantError(t *testing.T, err, want error, text string) {
	t.Helper()
	if !errors.Is(err, want) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want %v with %q", err, want, text)
	}
}

func collect[T any](t *testing.T, items iter.Seq2[T, error]) (all []T) {
	t.Helper()
	for item, err := range items {
		check(t, err)
		all = append(all, item)
	}
	return all
}

func addition(n int) client.Value { return client.JSON(map[string]int{"n": n}) }

// lossyProxy forwards to a server, and hangs up instead of passing on the server's next bytes when cut is set.
// The request has then arrived, and its answer is lost.
type lossyProxy struct {
	addr string
	cut  atomic.Bool
	cuts atomic.Int32
}

func startProxy(t *testing.T, target string) *lossyProxy {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { port.Close() })
	p := &lossyProxy{addr: port.Addr().String()}
	go func() {
		for {
			conn, err := port.Accept()
			if err != nil {
				return
			}
			go p.forward(conn, target)
		}
	}()
	return p
}

func (p *lossyProxy) forward(conn net.Conn, target string) {
	defer conn.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		_, _ = io.Copy(server, conn)
		server.Close()
	}()
	for buffer := make([]byte, 64<<10); ; {
		n, err := server.Read(buffer)
		if p.cut.CompareAndSwap(true, false) {
			p.cuts.Add(1)
			return
		}
		if _, writeErr := conn.Write(buffer[:n]); err != nil || writeErr != nil {
			return
		}
	}
}

func TestLostAnswersRepeatNothing(t *testing.T) {
	ctx, s, direct := start(t)
	proxy := startProxy(t, s.Addr)
	c := testbed.Dial(t, proxy.addr)
	const rounds = 5
	for i := range rounds {
		check(t, c.Ping(ctx))
		proxy.cut.Store(true)
		check(t, c.Topic("demo", "adds").Append(ctx, client.Event{Key: "appended", Payload: addition(1)}))
		proxy.cut.Store(true)
		reply, err := c.Table("demo", "counters").Invoke(ctx, "invoked", "add", addition(1))
		if err != nil || reply.Int() != int64(i+1) {
			t.Fatalf("call %d gave %v, %v", i+1, reply, err)
		}
	}
	check(t, direct.Wait(ctx, "demo"))
	if sum, err := direct.Table("demo", "counters").Get(ctx, "appended"); err != nil || sum.Int() != rounds || proxy.cuts.Load() != 2*rounds {
		t.Fatalf("the sum is %v, %v after %d cuts", sum, err, proxy.cuts.Load())
	}
}

func TestServerAway(t *testing.T) {
	ctx, s, _ := start(t)
	s.Stop()

	impatient := testbed.Dial(t, s.Addr, client.WithRetryFor(20*time.Millisecond))
	_, err := impatient.Table("demo", "counters").Invoke(ctx, "a", "echo", client.Int(1))
	wantError(t, err, client.ErrUnavailable, s.Addr)

	c := testbed.Dial(t, s.Addr)
	short, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
	defer cancel()
	_, err = c.Table("demo", "plain").Get(short, "a")
	wantError(t, err, context.DeadlineExceeded, "")

	// The queue is bounded, so appends come to wait.
	topic, queued := c.Topic("demo", "notes"), 0
	for event := (client.Event{Payload: client.Text(strings.Repeat("x", 1000))}); topic.AppendAsync(short, event) == nil; {
		if queued++; queued > 10_000 {
			t.Fatal("the queue has no bound")
		}
	}
	wantError(t, c.Close(short), context.DeadlineExceeded, "not yet acknowledged")
	wantError(t, topic.AppendAsync(ctx, client.Event{}), client.ErrClosed, "")
	_, err = c.Table("demo", "counters").Invoke(ctx, "a", "echo", client.Int(1))
	wantError(t, err, client.ErrClosed, "")
}

func TestDial(t *testing.T) {
	ctx, s, _ := start(t)
	gone, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	gone.Close()
	check(t, testbed.Dial(t, gone.Addr().String()+", "+s.Addr).Ping(ctx))

	for _, addr := range []string{"", "localhost", "http://" + s.Addr} {
		if _, err := client.Dial(addr); err == nil || !strings.Contains(err.Error(), "HOST:PORT") {
			t.Errorf("Dial(%q) gave %v", addr, err)
		}
	}
}
