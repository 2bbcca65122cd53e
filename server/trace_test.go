package server_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/testbed"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// An event goes through a send, a call, its reply, a publish and a query, and leaves by an HTTP sink. A gRPC
// sink feeds it to a source of the same server on the way.
const tracedYAML = `
app_name: demo
topics:
  - {topic_name: in, key_name: name}
  - {topic_name: done, schema: name string}
  - {topic_name: back, schema: name string}
tables:
  - table_name: hops
    action_handlers:
      - name: Hops
        type: go
        actions:
          - action_name: first
            subscriptions: [{subscription_name: s, topic_name: in, topic_key: name}]
          - action_name: second
          - action_name: third
          - action_name: last
  - table_name: queries
    action_handlers:
      - name: Queries
        type: window
        actions:
          - {action_name: q, partition_by: name, query: "from done#window.length(2) select name insert into rows"}
sources:
  - {source_name: door, type: http, url: "http://%s/in", topic_name: in}
  - {source_name: loop, type: grpc, url: "grpc://%[2]s/org.wso2.grpc.EventService/consume", topic_name: back}
sinks:
  - {sink_name: looping, type: grpc, topic_name: rows, url: "grpc://%[2]s/org.wso2.grpc.EventService/consume"}
  - {sink_name: out, type: http, topic_name: back, url: "%s"}
`

var tracedActions = handler.Actions{
	"first": func(g *handler.Grain, m handler.Message) error {
		g.Send("hops", g.Key()+"2", "second", m.Payload)
		return nil
	},
	"second": func(g *handler.Grain, m handler.Message) error {
		g.Call("hops", g.Key()+"3", "third", m.Payload, handler.CallOptions{ReplyAction: "last", Timeout: time.Minute})
		return nil
	},
	"third": func(g *handler.Grain, m handler.Message) error {
		g.Reply(m.Payload)
		return nil
	},
	"last": func(g *handler.Grain, m handler.Message) error {
		g.Publish("done", g.Key(), m.Payload)
		return nil
	},
}

func TestTraceContextReachesSinks(t *testing.T) {
	arrived := make(chan string, 16)
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		arrived <- r.Header.Get("traceparent") + " " + r.Header.Get("tracestate") + " " + string(body)
	}))
	defer endpoint.Close()
	door := testbed.FreeAddr(t)
	w := startApp(t, fmt.Sprintf(tracedYAML, door, testbed.FreeAddr(t), endpoint.URL), tracedActions, 3)
	ctx, c := testbed.Context(t), ownClient(t, w.Server)
	const parent = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
	expect := func(name, trace string) {
		t.Helper()
		select {
		case got := <-arrived:
			if !strings.HasPrefix(got, trace+" {") || !strings.Contains(got, `"`+name+`"`) {
				t.Errorf("the sink sent %q, want %s under %q", got, name, trace)
			}
		case <-ctx.Done():
			t.Fatal(name, "never arrived")
		}
	}

	for _, span := range []string{"00f067aa0ba902b7", "1111111111111111", "malformed"} { // a retry has another span
		w.want(200, "*", "POST topics/in/events", `{"name":"http"}`, "Idempotency-Key: k", "tracestate: a=b",
			"traceparent: "+strings.Replace(parent, "00f067aa0ba902b7", span, 1))
	}
	expect("http", parent+" a=b")
	w.want(200, "*", "POST topics/in/events", `{"name":"http"}`)
	expect("http", " ")
	w.want(200, "*", "POST tables/hops/grains/x/actions/first", `{"name":"invoked"}`, "traceparent: "+parent)
	expect("invoked", parent+" ")

	send := func(name string, headers map[string]string) {
		_, err := c.Topic("demo", "in").AppendBatch(ctx, "", []client.Event{{Key: name, Payload: handler.JSON(map[string]string{"name": name}), Headers: headers}})
		check(t, err)
	}
	other := metadata.AppendToOutgoingContext(ctx, "traceparent", strings.Replace(parent, "4bf", "aaa", 1))
	raw := func(name string, headers map[string]string) {
		event := &pb.Event{Key: []byte(name), Payload: api.EncodeValue(handler.JSON(map[string]string{"name": name})), Headers: headers}
		_, err := pb.NewGrainmillClient(dial(t, w.Server)).Append(other, &pb.AppendRequest{App: "demo", Topic: "in", Events: []*pb.Event{event}})
		check(t, err)
	}
	raw("metadata", nil)
	expect("metadata", strings.Replace(parent, "4bf", "aaa", 1)+" ")
	raw("own", map[string]string{"Traceparent": parent, "tracestate": "a=b\r\nForged: yes"})
	expect("own", parent+" ")
	send("sdk", map[string]string{"traceparent": parent})
	expect("sdk", parent+" ")
	for _, bad := range []string{parent + "-x", "ff" + parent[2:], strings.ToUpper(parent), "00-" + strings.Repeat("0", 32) + parent[35:], "\n" + parent[1:]} {
		send("bad", map[string]string{"traceparent": bad})
		expect("bad", " ")
	}

	r, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+door+"/in", strings.NewReader(`{"name":"source"}`))
	check(t, err)
	r.Header.Set("traceparent", parent)
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	response.Body.Close()
	expect("source", parent+" ")
	if n := total(w.read("GET /metrics"), `source_events_total.*"door"`); n != 1 {
		t.Errorf("the source counts %v events", n)
	}
}
