package test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/value"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// capped is a server process with the demo app, which dies if it maps more than memoryCap.
type capped struct {
	*testbed.Server
	t      *testing.T
	ctx    context.Context
	client *client.Client
	rpc    pb.GrainmillClient // has none of the SDK's checks and retries
}

const memoryCap = 2 << 30

func startCapped(t *testing.T) *capped {
	t.Helper()
	s := testbed.Start(t, "run", testbed.DemoApp(t))
	check(t, unix.Prlimit(s.PID(), unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
	conn, err := grpc.NewClient(s.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	return &capped{Server: s, t: t, ctx: testbed.Context(t), client: s.Client(), rpc: pb.NewGrainmillClient(conn)}
}

func (c *capped) deploy(path string) { c.Must("", "deploy", path, "--token-file", c.TokenFile()) }

func (c *capped) http(method, path, body string) (code int, answer string) {
	c.t.Helper()
	request, err := http.NewRequestWithContext(c.ctx, method, "http://"+c.HTTPAddr+path, strings.NewReader(body))
	check(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.Token())
	response, err := http.DefaultClient.Do(request)
	check(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(c.t, err)
	return response.StatusCode, string(text)
}

// works checks that an app takes an event, and runs it and a call.
func (c *capped) works(app string) {
	c.t.Helper()
	add, counters := client.JSON(map[string]int{"n": 1}), c.client.Table(app, "counters")
	before, err := counters.Invoke(c.ctx, "probe", "add", add)
	check(c.t, err)
	check(c.t, c.client.Topic(app, "adds").Append(c.ctx, client.Event{Key: "probe", Payload: add}))
	check(c.t, c.client.Wait(c.ctx, app))
	after, err := counters.Get(c.ctx, "probe")
	check(c.t, err)
	equal(c.t, "the count", after.Int(), before.Int()+1)
}

// peakUnder checks the most memory that the server has had.
func (c *capped) peakUnder(mib int) {
	c.t.Helper()
	text, err := os.ReadFile(fmt.Sprint("/proc/", c.PID(), "/status"))
	check(c.t, err)
	_, after, _ := strings.Cut(string(text), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(after, &kib)
	check(c.t, err)
	if c.t.Log("peak MiB:", kib>>10); kib>>10 > mib {
		c.t.Fatalf("the server took %d MiB, and may take %d", kib>>10, mib)
	}
}

func TestInputPastALimitIsRefusedOnEveryInterface(t *testing.T) {
	t.Parallel()
	c := startCapped(t)
	x := func(n int) string { return strings.Repeat("x", n) }
	refused := func(what string, failed bool, answer string, most int) {
		t.Helper()
		if !failed || !strings.Contains(answer, fmt.Sprint(most)) {
			t.Errorf("%s: failed is %t, with %.300q, which should name the limit of %d", what, failed, answer, most)
		}
	}
	const demo = "/v1/apps/demo"
	for what, in := range map[string]struct {
		key, json string
		most      int
	}{
		"key":   {x(limit.Key + 1), "1", limit.Key},
		"value": {"k", `"` + x(limit.Value+1) + `"`, limit.Value},
		"depth": {"k", strings.Repeat("[", limit.Depth+1) + strings.Repeat("]", limit.Depth+1), limit.Depth},
	} {
		key, v := []byte(in.key), api.EncodeValue(value.FromValidJSON(in.json))
		_, appendErr := c.rpc.Append(c.ctx, &pb.AppendRequest{App: "demo", Topic: "notes", Events: []*pb.Event{{Key: key, Payload: v}}})
		_, invokeErr := c.rpc.Invoke(c.ctx, &pb.InvokeRequest{App: "demo", Table: "counters", Key: key, Action: "echo", Payload: v})
		_, writeErr := c.rpc.Write(c.ctx, &pb.WriteRequest{App: "demo", Table: "plain", Writes: []*pb.Write{{Op: pb.Write_OP_PUT, Key: key, Value: v}}})
		for _, err := range []error{appendErr, invokeErr, writeErr} {
			refused(what+" over gRPC", status.Code(err) == codes.InvalidArgument, fmt.Sprint(err), in.most)
		}
		for path, method := range map[string]string{
			"/topics/notes/events?format=jsonl&key=" + in.key:     "POST",
			"/tables/counters/grains/" + in.key + "/actions/echo": "POST",
			"/tables/plain/grains/" + in.key:                      "PUT",
		} {
			code, answer := c.http(method, demo+path, in.json)
			refused(what+" over HTTP", code == http.StatusBadRequest, answer, in.most)
		}
		for _, args := range [][]string{
			{"append", "demo", "notes", "--format=jsonl", "--key", in.key}, {"invoke", "demo", "counters", in.key, "echo", "-"}, {"put", "demo", "plain", in.key, "-"},
		} {
			result := c.Run(in.json, args...)
			refused(what+" through "+args[0], result.Code == 1, result.Stderr, in.most)
		}
	}

	part := &pb.Event{Payload: api.EncodeValue(value.Text(x(limit.Batch / 4)))}
	_, err := c.rpc.Append(c.ctx, &pb.AppendRequest{App: "demo", Topic: "notes", Events: []*pb.Event{part, part, part, part}})
	refused("a batch over gRPC", status.Code(err) == codes.InvalidArgument, fmt.Sprint(err), limit.Batch)
	code, answer := c.http("POST", demo+"/topics/notes/events?key=k", strings.Repeat(`"`+x(limit.Batch/4)+"\"\n", 4))
	refused("a batch over HTTP", code/100 == 4, answer, limit.Batch)

	query := func(filter string) string {
		return "app_name: q\ntopics: [{topic_name: i, schema: n int}]\n" +
			"tables: [{table_name: t, action_handlers: [{type: window, actions: [{action_name: a, partition_by: none, " +
			"query: 'from i[" + filter + "]#window.length(1) select n insert into o'}]}]}]"
	}
	for definition, most := range map[string]int{
		"app_name: big\n#" + x(limit.AppFile):                       limit.AppFile,
		query(strings.Repeat("(", 100_000) + "true"):                limit.QueryDepth,
		query(strings.Repeat("n+", limit.QueryOperators) + "n > 0"): limit.QueryOperators,
	} {
		code, answer := c.http("POST", "/v1/apps", definition)
		refused("an app over HTTP", code == http.StatusBadRequest, answer, most)
		result := c.Run("", "deploy", testbed.WriteFile(t, "app.yaml", definition), "--token-file", c.TokenFile())
		refused("an app through deploy", result.Code == 1, result.Stderr, most)
	}
	c.deploy(testbed.WriteFile(t, "app.yaml", query("true")))
	found, err := c.rpc.Find(c.ctx, &pb.FindRequest{App: "q", Query: "a", Filter: x(limit.Query + 1)})
	check(t, err)
	_, err = found.Recv()
	refused("a filter over gRPC", status.Code(err) == codes.InvalidArgument, fmt.Sprint(err), limit.Query)

	equal(t, "what was stored", c.Must("", "read", "demo", "notes")+c.Must("", "scan", "demo", "plain"), "")
	c.works("demo")
	c.peakUnder(512)
}

func TestOpenStreamsAreLimitedForEachApp(t *testing.T) {
	t.Parallel()
	c := startCapped(t)
	c.deploy(testbed.DemoApp(t, "app_name: demo", "app_name: other"))
	ctx, hangUp := context.WithCancel(c.ctx)
	watch := func(ctx context.Context) error {
		stream, err := c.rpc.Watch(ctx, &pb.WatchRequest{App: "demo", Table: "plain"})
		if err == nil {
			_, err = stream.Recv()
		}
		return err
	}
	for range limit.AppStreams {
		check(t, watch(ctx))
	}
	want := fmt.Sprint("the limit is ", limit.AppStreams)
	wantText(t, fmt.Sprint(watch(ctx)), "FailedPrecondition", want)
	code, answer := c.http("GET", "/v1/apps/demo/topics/notes/events?follow", "")
	wantText(t, fmt.Sprint(code, answer), "409", want)
	wantText(t, c.Run("", "watch", "demo", "plain").Stderr, want)
	c.works("other")
	hangUp()
	testbed.Eventually(t, "room for a stream", func() bool { return watch(c.ctx) == nil })
	c.peakUnder(512)
}

func TestRequestsInFlightAreLimitedForEachApp(t *testing.T) {
	t.Parallel()
	c := startCapped(t)
	c.deploy(testbed.DemoApp(t, "app_name: demo", "app_name: other"))
	const size = 4 << 20
	large := client.Text(strings.Repeat("x", size))
	put := &pb.WriteRequest{App: "demo", Table: "plain", Writes: []*pb.Write{{Op: pb.Write_OP_PUT, Key: []byte("k"), Value: api.EncodeValue(large)}}}
	for name, hold := range map[string]func(ctx context.Context){
		"calls that get no reply": func(ctx context.Context) {
			_, _ = c.client.Table("demo", "counters").Invoke(ctx, "hot", "hold", large)
		},
		"uploads that never end": func(ctx context.Context) {
			if conn, err := net.Dial("tcp", c.HTTPAddr); err == nil {
				fmt.Fprintf(conn, "PUT /v1/apps/demo/tables/plain/grains/k HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", 2*size, large.Text())
				<-ctx.Done()
				conn.Close()
			}
		},
	} {
		ctx, hangUp := context.WithCancel(c.ctx)
		var holders sync.WaitGroup
		var err error
		testbed.Eventually(t, "a refusal after "+name, func() bool {
			holders.Go(func() { hold(ctx) })
			_, err = c.rpc.Write(c.ctx, put)
			return err != nil
		})
		want := fmt.Sprint("the limit is ", limit.AppInFlight)
		wantText(t, err.Error(), "Unavailable", want)
		testbed.Eventually(t, "a refusal over HTTP", func() bool {
			code, answer := c.http("PUT", "/v1/apps/demo/tables/plain/grains/k", large.String())
			if code == http.StatusOK {
				holders.Go(func() { hold(ctx) })
			}
			return code == http.StatusGatewayTimeout && strings.Contains(answer, want)
		})
		c.works("demo")
		check(t, c.client.Table("other", "plain").Write(c.ctx, client.Put("k", large)))
		time.AfterFunc(50*time.Millisecond, hangUp)
		check(t, c.client.Table("demo", "plain").Write(c.ctx, client.Put("k", large))) // the SDK waits for room
		holders.Wait()
	}
	c.peakUnder(1024)
}
