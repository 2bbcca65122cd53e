package connector_test

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// post returns the body of the response. The headers are names and values in turn.
func post(t *testing.T, url, body string, want int, headers ...string) string {
	t.Helper()
	r := testbed.Must(http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(body)))
	for pair := range slices.Chunk(headers, 2) {
		if r.Header.Set(pair[0], pair[1]); pair[0] == "Host" {
			r.Host = pair[1]
		}
	}
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	defer response.Body.Close()
	text := string(testbed.Must(io.ReadAll(response.Body)))
	if response.StatusCode != want {
		t.Errorf("POST %.80s with %q: got %d %s, want %d", body, headers, response.StatusCode, text, want)
	}
	return text
}

func listens(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		conn.Close()
	}
	return err == nil
}

// reflected returns the services that a port lists, and checks that it can describe each.
func reflected(t *testing.T, c caller) (names []string) {
	s := testbed.Must(grpc_reflection_v1.NewServerReflectionClient(c).ServerReflectionInfo(c.ctx))
	check(t, s.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: &grpc_reflection_v1.ServerReflectionRequest_ListServices{}}))
	for _, service := range testbed.Must(s.Recv()).GetListServicesResponse().Service {
		symbol := &grpc_reflection_v1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service.Name}
		check(t, s.Send(&grpc_reflection_v1.ServerReflectionRequest{MessageRequest: symbol}))
		if testbed.Must(s.Recv()).GetFileDescriptorResponse() != nil {
			names = append(names, service.Name)
		}
	}
	check(t, s.CloseSend())
	return names
}

func TestEventServiceOnTheServersPort(t *testing.T) {
	t.Parallel()
	b := run(t, `
		topics: [{topic_name: t, key_name: k, schema: "k string, n int"}, {topic_name: both}, {topic_name: mapped, schema: who string}]
		sources: [{source_name: door, type: grpc, topic_name: mapped, map: {attributes: {who: "trp:Who"}}}]`)
	check(t, b.deploy("app_name: other\ntopics: [{topic_name: both}]"))
	c := dial(t, b.Addr())
	names := []string{"eventservice.EventService", "org.wso2.grpc.EventService", "org.wso2.grpc.eventservice.EventService", "org.gdn.grpc.EventService"}
	for i, name := range names {
		check(t, c.fail("/"+name+"/consume", event(fmt.Sprintf(`{"k":"a","n":%d}`, i), "stream.id", "t")))
	}
	contains(t, reflected(t, c), append(names, "grainmill.v1.Grainmill")...)
	check(t, c.fail(process, event("<events><event><k>b</k><n>4</n></event></events>", "sequence", "t", "Content-Type", "xml", "Authorization", "x")))
	check(t, c.with("stream.id", "app/t").fail(consume, event(`{"k":"c","n":"5"}`)))
	equal(t, b.read("t"), `{"k":"a","n":0}`, `{"k":"a","n":1}`, `{"k":"a","n":2}`, `{"k":"a","n":3}`, `{"k":"b","n":4}`, `{"k":"c","n":5}`)
	equal(t, []string{fmt.Sprint(b.events("t")[4].Key, b.events("t")[4].Headers)}, "bmap[Content-Type:xml]")

	check(t, c.fail(consume, event("{}", "stream.id", "door", "Who", "header")))
	check(t, c.with("who", "metadata").fail(consume, event("{}", "stream.id", "mapped", "Who", "header")))
	equal(t, b.read("mapped"), `{"who":"header"}`, `{"who":"metadata"}`)

	hasCode(t, c.fail(consume, event("1", "stream.id", "both")), codes.FailedPrecondition, "app/both", "other/both")
	check(t, c.fail(consume, event("1", "stream.id", "app/both")))
	hasCode(t, c.fail(consume, event("1", "stream.id", "T")), codes.NotFound, "app/door", "app/t", "other/both")
	hasCode(t, c.fail(process, event("1")), codes.NotFound, "no stream.id", "app/t")
	hasCode(t, c.fail(process, event(`{"k":"a"}`, "stream.id", "t")), codes.InvalidArgument, `"n" is missing`)
	hasCode(t, c.fail(consume, event(`{"k":"a"}`, "stream.id", "t")), codes.InvalidArgument, `"n" is missing`, "dead letter")
	if tables := testbed.Must(b.client.App(b.ctx, "app")).Tables; len(tables) > 0 || len(b.dead()) != 1 {
		t.Errorf("tables %v, dead letters %v", tables, b.dead())
	}
}

func TestAStreamOutlivesBadMessagesAndDeploys(t *testing.T) {
	t.Parallel()
	const app = `
		topics: [{topic_name: t, schema: n %s}]
		sources: [{source_name: s, type: grpc, topic_name: t, url: "grpc://%s", max_message_size: 2KB}]`
	addr := testbed.FreeAddr(t)
	b := run(t, app, "int", addr)
	s := dial(t, addr, grpc.WithDefaultCallOptions(grpc.ForceCodecV2(frame.Codec()))).open(consume)
	stored := func(n int) { testbed.Eventually(t, "events", func() bool { return len(b.read("t")) == n }) }
	s.send(event(`{"n":1}`, "idempotency-key", "one"))
	stored(1)
	s.send(event(`{"n":1.5}`), event(`{"n":`), event(`{"n":7}`, "stream.id", "elsewhere"), event(strings.Repeat(" ", 3000)+`{"n":8}`))
	check(t, s.SendMsg(&frame.Frame{0xff}))
	s.send(event(`{"n":1}`, "idempotency-key", "one"), event(`{"n":9}`, "idempotency-key", "one"), event(`{"n":2}`))
	stored(2)
	check(t, b.deploy(app, "double", addr))
	_, err := s.send(event(`{"n":2.5}`)).end()
	hasCode(t, err, codes.InvalidArgument, "6 of 10 messages", "1.5 is not an int")
	equal(t, b.read("t"), `{"n":1}`, `{"n":2}`, `{"n":2.5}`)
	if letters := b.dead(); len(letters) != 6 || letters[0].Payload.Text() != `{"n":1.5}` || letters[0].Key != "s" {
		t.Fatalf("dead letters: %+v", letters)
	}
	b.retryDead()
	if equal(t, b.read("t")[3:], `{"n":1.5}`, `{"n":9}`); len(b.dead()) != 4 {
		t.Errorf("dead letters: %+v", b.dead())
	}
}

func TestServeByAnAction(t *testing.T) {
	t.Parallel()
	addr := testbed.FreeAddr(t)
	b := start(t, server.Config{Actions: handler.Actions{
		"add": handler.Typed(func(g *handler.Grain, _ handler.Message, r struct{ Count int64 }) error {
			if r.Count < 0 {
				return handler.Reject(errors.New("below zero"))
			}
			g.SetValue(handler.Int(g.Value().Int() + r.Count))
			g.Reply(handler.JSON(map[string]any{"name": g.Key(), "total": g.Value()}))
			return nil
		}),
		"never": func(g *handler.Grain, _ handler.Message) error { g.DeferReply(); return nil },
	}})
	check(t, b.deploy(`
		protos: gauge.proto
		tables: [{table_name: sums, action_handlers: [{actions: [{action_name: add}, {action_name: never}]}]}]
		sources:
		- {source_name: own, type: grpc-service, url: "grpc://%s/Gauge/check", table_name: sums, action_name: add, key_field: name}
		- {source_name: events, type: grpc-service, table_name: sums, action_name: add, key_field: name, response_map: {envelope: false}}
		- {source_name: mute, type: grpc-service, table_name: sums, action_name: never, timeout: 20ms}`, addr))
	own, shared := dial(t, addr), dial(t, b.Addr())
	equal(t, reflected(t, own), "Gauge")
	for range 2 {
		equal(t, []string{testbed.Must(own.with("idempotency-key", "k").call("/Gauge/check", `{"name":"a","count":2}`))}, `{"Total":"2","name":"a"}`)
	}
	hasCode(t, own.fail("/Gauge/check", `{"name":"a","count":-1}`), codes.InvalidArgument, "below zero")
	hasCode(t, own.fail("/Gauge/send", `{}`), codes.Unimplemented)
	one := event(`{"name":"a","count":1}`, "stream.id", "events")
	check(t, shared.fail(consume, one, one))
	equal(t, []string{member(testbed.Must(shared.call(process, one)), "payload")}, `{"name":"a","total":5}`)
	hasCode(t, shared.fail(process, event("{}", "stream.id", "mute")), codes.DeadlineExceeded)
}

func TestHTTPSource(t *testing.T) {
	t.Parallel()
	addr := testbed.FreeAddr(t)
	b := run(t, `
		topics: [{topic_name: t, schema: n int}, {topic_name: u}]
		sources:
		- {source_name: a, type: http, topic_name: t, url: "http://%s/a", max_message_size: 100}
		- {source_name: b, type: http, topic_name: u, url: "http://%[1]s/b", allow_anonymous: true, map: {attributes: {n: "$.x[1]", by: "trp:X-By"}}}`, addr)
	url := "http://" + addr
	contains(t, post(t, url+"/a", "\uFEFF{\"n\":1}\r\n{\"event\":{\"n\":2}}\r\n", http.StatusOK), `"accepted":2`)
	for range 2 {
		post(t, url+"/a/", `{"n":3}`, http.StatusOK, "Idempotency-Key", "k")
	}
	post(t, url+"/a", `{"n":4}`, http.StatusConflict, "Idempotency-Key", "k")
	contains(t, post(t, url+"/a", `[{"n":4},{"n":"x"}]`, http.StatusBadRequest), "event 2", "nothing was stored")
	post(t, url+"/a", strings.Repeat(" ", 101), http.StatusRequestEntityTooLarge)
	post(t, url+"/c", `{"n":4}`, http.StatusNotFound)
	for _, path := range []string{"/a", "/b"} {
		post(t, url+path, `{"n":4}`, http.StatusForbidden, "Origin", "http://localhost:1")
		post(t, url+path, `{"n":4}`, http.StatusForbidden, "Sec-Fetch-Site", "same-origin")
		post(t, url+path, `{"n":4}`, http.StatusForbidden, "Host", "rebound.example")
	}
	post(t, url+"/b", `{"x":[0,{"y":1}]}`, http.StatusOK, "X-By", "me")
	equal(t, b.read("t"), `{"n":1}`, `{"n":2}`, `{"n":3}`)
	equal(t, b.read("u"), `{"by":"me","n":{"y":1}}`)
}

func TestPortsFollowDeploys(t *testing.T) {
	t.Parallel()
	const app = "app_name: %s\ntopics: [{topic_name: t}]\nsources: [{source_name: s, type: %s, topic_name: t, url: '%s'}]"
	first, second, taken := testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.Must(net.Listen("tcp", testbed.FreeAddr(t)))
	defer taken.Close()
	b := run(t, app, "app", "http", "http://"+first+"/a")
	contains(t, b.deploy(app, "app", "http", "http://"+taken.Addr().String()), "refused", "source s", "in use")
	contains(t, b.deploy(app, "other", "http", "http://"+first+"/a"), "same port and path")
	contains(t, b.deploy(app, "other", "grpc", "grpc://"+first), "same host, protocol and tls")
	post(t, "http://"+first+"/a", "1", http.StatusOK)
	contains(t, b.deploy("topics: [{topic_name: u}]\nsources: [{source_name: s, type: grpc, topic_name: u, url: 'grpc://%s'}]", second), "--drop t")
	if listens(second) || b.status().Version != 1 {
		t.Error("a refused deploy has left a trace")
	}

	check(t, b.deploy(app, "other", "http", "http://"+first+"/b"))
	check(t, b.deploy(app, "app", "grpc", "grpc://"+second))
	post(t, "http://"+first+"/a", "1", http.StatusNotFound)
	post(t, "http://"+first+"/b", "1", http.StatusOK)
	check(t, b.client.Remove(b.ctx, "other"))
	if listens(first) {
		t.Error("a removed app's port is open")
	}

	open := dial(t, second).open(consume).send(event("2"))
	testbed.Eventually(t, "the event", func() bool { return len(b.read("t")) == 2 })
	b.close()
	_, err := open.end()
	hasCode(t, err, codes.Unavailable)
	squatter := testbed.Must(net.Listen("tcp", second))
	b.open()
	contains(t, b.status().Problems, "source s", "in use")
	squatter.Close()
	testbed.Eventually(t, "the port", func() bool { return len(b.status().Problems) == 0 })
	check(t, dial(t, second).fail(consume, event("3")))
	equal(t, b.read("t"), "1", "2", "3")
}

func TestSourcesAskForTokens(t *testing.T) {
	t.Parallel()
	web, rpc := testbed.FreeAddr(t), testbed.FreeAddr(t)
	b := start(t, server.Config{RequireAuth: true})
	check(t, b.deploy(`
		topics: [{topic_name: t}]
		sources:
		- {source_name: closed, type: http, topic_name: t, url: "http://%s/closed"}
		- {source_name: open, type: http, topic_name: t, url: "http://%[1]s/open", allow_anonymous: true}
		- {source_name: rpc, type: grpc, topic_name: t, url: "grpc://%s"}`, web, rpc))
	check(t, b.deploy("app_name: hidden\ntopics: [{topic_name: t}]"))
	token := func(name string, right client.Right) string {
		return "Bearer " + testbed.Must(b.client.CreateToken(b.ctx, client.Token{Name: name, Rights: []client.Right{right}, Apps: []string{"app"}})).Secret
	}
	appender, reader := token("appender", "append"), token("reader", "read")
	post(t, "http://"+web+"/closed", "0", http.StatusUnauthorized)
	post(t, "http://"+web+"/closed", "0", http.StatusForbidden, "Authorization", reader)
	post(t, "http://"+web+"/closed", "1", http.StatusOK, "Authorization", appender)
	post(t, "http://any:"+appender[len("Bearer "):]+"@"+web+"/closed", "1", http.StatusOK)
	post(t, "http://"+web+"/open", "1", http.StatusOK)
	var streams []stream
	for _, addr := range []string{rpc, b.Addr()} {
		c := dial(t, addr)
		hasCode(t, c.fail(consume, event("0", "stream.id", "t")), codes.Unauthenticated)
		hasCode(t, c.with("authorization", reader).fail(process, event("0", "stream.id", "t")), codes.PermissionDenied)
		c = c.with("authorization", appender)
		if err := c.fail(consume, event("0", "stream.id", "wrong")); !strings.Contains(err.Error(), "app/t") || strings.Contains(err.Error(), "hidden") {
			t.Errorf("the choices: %v", err)
		}
		streams = append(streams, c.open(consume).send(event("1", "stream.id", "t")))
	}
	hasCode(t, dial(t, b.Addr()).with("authorization", appender).fail(consume, event("0", "stream.id", "hidden/t")), codes.PermissionDenied)
	testbed.Eventually(t, "the events", func() bool { return len(b.read("t")) == 5 })
	check(t, b.client.RevokeToken(b.ctx, "appender"))
	for _, s := range streams {
		_, err := s.send(event("0", "stream.id", "t")).end()
		hasCode(t, err, codes.Unauthenticated)
	}
	equal(t, b.read("t"), "1", "1", "1", "1", "1")
}

func TestAnExposedSourceIsRefusedOnceItsHostIsKnown(t *testing.T) {
	t.Setenv("CONNECTOR_HOST", "0.0.0.0")
	err := start(t, server.Config{}).deploy("topics: [{topic_name: t}]\nsources: [{source_name: s, type: http, topic_name: t, url: 'http://${CONNECTOR_HOST}:1/'}]")
	contains(t, err, "not loopback", "allow_anonymous")
	optedOut := "@source(type='grpc', receiver.url='grpc://0.0.0.0:1/EventService/consume', allow.anonymous='true') define stream S (a int);"
	if !testbed.Must(appfile.Parse("app.siddhi", []byte(optedOut))).Sources[0].AllowAnonymous {
		t.Error("allow.anonymous is lost")
	}
}

func TestTheKitNeitherListensNorDials(t *testing.T) {
	t.Parallel()
	p, addr := new(peer).start(t), testbed.FreeAddr(t)
	kit := handlertest.New(t, testbed.WriteFile(t, "app.siddhi", fmt.Sprintf(bakery, addr, p.addr)), nil)
	kit.Append("Hot", "", handler.JSON(map[string]any{"oven": "a", "mean": 1}))
	if listens(addr) || len(p.all()) > 0 || len(kit.Events("Hot")) != 1 {
		t.Error("a connector has run")
	}
}
