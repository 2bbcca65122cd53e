package connector_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/value"
)

// ledger checks deliveries as a receiver would: less the repeats of an id, each key counts up from 0.
type ledger struct {
	mu    sync.Mutex
	byID  map[string]string
	next  map[string]int64
	wrong []string
}

func newLedger() *ledger { return &ledger{byID: map[string]string{}, next: map[string]int64{}} }

func (l *ledger) take(id, payload string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	v := value.Field(testbed.Must(value.ParseJSON(payload)), "event")
	key, n := value.Field(v, "key").Text(), value.Field(v, "n").Int()
	if first, seen := l.byID[id]; seen && first == payload {
		return
	} else if seen || len(id) != 32 || n != l.next[key] {
		l.wrong = append(l.wrong, id+" "+payload)
	}
	l.byID[id], l.next[key] = payload, n+1
}

func (l *ledger) count() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.byID)
}

func (l *ledger) check(t *testing.T, want int) {
	t.Helper()
	if got := l.count(); got != want || len(l.wrong) > 0 {
		t.Errorf("%d of %d events arrived; out of order or under a wrong id: %q", got, want, l.wrong)
	}
}

func (l *ledger) answer(r received) (string, error) {
	l.take(member(r.message, "headers", "idempotency-key"), member(r.message, "payload"))
	if r.path == process {
		return echo(r)
	}
	return "{}", nil
}

func (l *ledger) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	if body, err := io.ReadAll(r.Body); err == nil {
		l.take(r.Header.Get("Idempotency-Key"), string(body))
	}
}

const keys = 20

func numbered(from, to int) (payloads []string) {
	for i := from; i < to; i++ {
		payloads = append(payloads, fmt.Sprintf(`{"key":"k%d","n":%d}`, i%keys, i/keys))
	}
	return payloads
}

const everySink = `
topics: [{topic_name: t, key_name: key, schema: "key string, n long"}]
sinks:
- {sink_name: one, type: grpc, topic_name: t, url: "grpc://%s"}
- {sink_name: many, type: grpc, topic_name: t, url: "grpc://%s", streaming: true}
- {sink_name: call, type: grpc-call, topic_name: t, url: "grpc://%s", response_topic: responses}
- {sink_name: web, type: http, topic_name: t, url: "http://%s/hook"}
`

// receivers are the endpoints of everySink.
type receivers struct {
	ledgers [4]*ledger
	peers   [3]*peer
	addrs   []any
	web     *http.Server
}

func newReceivers(t *testing.T) *receivers {
	r := new(receivers)
	for i := range r.ledgers {
		r.ledgers[i], r.addrs = newLedger(), append(r.addrs, testbed.FreeAddr(t))
	}
	for i := range r.peers {
		r.peers[i] = &peer{addr: r.addrs[i].(string), answer: r.ledgers[i].answer, readsAll: i == 1}
	}
	return r
}

func (r *receivers) start(t *testing.T) {
	for _, p := range r.peers {
		p.start(t)
	}
	web, port := &http.Server{Handler: r.ledgers[3]}, testbed.Must(net.Listen("tcp", r.addrs[3].(string)))
	go func() { _ = web.Serve(port) }()
	r.web = web
	t.Cleanup(func() { web.Close() })
}

func (r *receivers) stop() {
	for _, p := range r.peers {
		p.server.Stop()
	}
	r.web.Close()
}

func (r *receivers) await(t *testing.T, n int) {
	testbed.Eventually(t, "deliveries", func() bool {
		return !slices.ContainsFunc(r.ledgers[:], func(l *ledger) bool { return l.count() < n })
	})
}

func (r *receivers) check(b *bed, n int) {
	b.drain()
	for _, l := range r.ledgers {
		l.check(b.T, n)
	}
	equal(b.T, slices.Sorted(slices.Values(b.read("responses"))), slices.Sorted(slices.Values(numbered(0, n)))...)
	if dead := b.dead(); len(dead) > 0 {
		b.Errorf("dead letters: %+v", dead)
	}
}

func TestSinksWaitOutAnEndpointThatIsDownOrFlaps(t *testing.T) {
	t.Parallel()
	r := newReceivers(t)
	b := run(t, everySink, r.addrs...)
	b.append("t", numbered(0, 400)...)
	contains(t, b.blocked(), "refused")
	testbed.Eventually(t, "the lag", func() bool {
		return !slices.ContainsFunc(b.status().Subscriptions, func(s api.Subscription) bool { return s.Lag != 400 })
	})
	for round := 1; round < 4; round++ {
		r.start(t)
		r.await(t, round*400-300)
		b.append("t", numbered(round*400, round*400+400)...)
		r.stop()
	}
	r.start(t)
	r.check(b, 1600)
	if got := r.peers[1].all(); got[len(got)-1].call >= len(got) {
		t.Error("the streaming sink made a call for each event")
	}
}

func TestSIGKILLLosesNothing(t *testing.T) {
	t.Parallel()
	r, source := newReceivers(t), testbed.FreeAddr(t)
	r.start(t)
	dir := filepath.Dir(testbed.WriteFile(t, "app.yaml", "app_name: app\nprotos: [.]\n"+fmt.Sprintf(everySink, r.addrs...)+
		"sources: [{source_name: s, type: grpc, topic_name: t, url: 'grpc://"+source+"/Feed/pour', map: {attributes: {key: name, n: count}}}]"))
	check(t, os.CopyFS(dir, os.DirFS("testdata")))
	s := testbed.Start(t, "serve")
	s.Must("", "deploy", dir, "--token-file", s.TokenFile())
	check(t, os.RemoveAll(dir)) // the descriptors have travelled with the app
	const rounds, each = 4, 500
	for round := range rounds {
		var readings []string
		for i := round * each; i < (round+1)*each; i++ {
			readings = append(readings, fmt.Sprintf(`{"name":"k%d","count":%d}`, i%keys, i/keys))
		}
		check(t, dial(t, source).fail("/Feed/pour", readings...))
		if round%2 == 1 { // in the midst of the deliveries, and otherwise right after the OK
			r.await(t, round*each+10)
		}
		s.Kill()
		s.Restart()
	}
	r.check(&bed{T: t, client: s.Client(), ctx: testbed.Context(t)}, rounds*each)
}

func TestOnlyARefusalMakesADeadLetter(t *testing.T) {
	t.Parallel()
	var (
		mu       sync.Mutex
		attempts = map[string]int{}
		taken    []string
	)
	// An event names the error that it gets, twice if that allows a retry.
	fails := func(name string) bool {
		mu.Lock()
		defer mu.Unlock()
		if attempts[name]++; attempts[name] > 2 {
			taken = append(taken, name)
		}
		return attempts[name] <= 2
	}
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var code int
		if _, _ = fmt.Fscan(r.Body, &code); fails(fmt.Sprint(code)) {
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(code)
		}
	}))
	defer web.Close()
	p := (&peer{answer: func(r received) (string, error) {
		var code codes.Code
		if _, _ = fmt.Sscan(member(r.message, "payload"), &code); fails(code.String()) {
			return "", status.Error(code, "no")
		}
		return "{}", nil
	}}).start(t)
	b := run(t, `
		topics: [{topic_name: web}, {topic_name: rpc}]
		sinks:
		- {sink_name: web, type: http, topic_name: web, url: %q}
		- {sink_name: rpc, type: grpc, topic_name: rpc, url: "grpc://%s"}`, web.URL, p.addr)
	b.append("web", "400", "302", "401", "413", "403", "404", "409", "422", "429", "500")
	b.append("rpc", "2", "3", "5", "7", "8", "12", "15", "16")
	b.drain()
	var dead []string
	for _, letter := range b.dead() {
		dead = append(dead, letter.Payload.String())
	}
	equal(t, slices.Sorted(slices.Values(dead)), "3", "400", "413", "422")
	equal(t, slices.Sorted(slices.Values(taken)), "302", "401", "403", "404", "409", "429", "500",
		"DataLoss", "NotFound", "PermissionDenied", "ResourceExhausted", "Unauthenticated", "Unimplemented", "Unknown")
}

func TestARefusalInAStreamCostsOneEvent(t *testing.T) {
	t.Parallel()
	p := &peer{addr: testbed.FreeAddr(t), answer: func(r received) (string, error) {
		if strings.Contains(r.message, "bad") {
			return "", status.Error(codes.InvalidArgument, "bad name")
		}
		return "{}", nil
	}}
	b := run(t, "protos: gauge.proto\ntopics: [{topic_name: t}]\nsinks: [{sink_name: s, type: grpc, topic_name: t, url: 'grpc://%s/Feed/pour'}]", p.start(t).addr)
	b.append("t", `{"name":"a"}`, `{"name":"b"}`, `{"name":"bad"}`, `{"label":"c"}`, `{"name":"d"}`)
	b.drain()
	equal(t, slices.Compact(slices.Sorted(slices.Values(p.messages("name")))), "a", "b", "d")
	if dead := b.dead(); len(dead) != 2 {
		t.Errorf("dead letters: %+v", dead)
	}
	contains(t, b.dead(), "bad name", `no field "label"`)
}

func TestFromOneServerToAnother(t *testing.T) {
	t.Parallel()
	source := testbed.FreeAddr(t)
	const common = "protos: gauge.proto\ntopics: [{topic_name: t, schema: name string}]\n"
	b := run(t, common+"sources: [{source_name: s, type: grpc, topic_name: t, url: 'grpc://%s/Feed/pour'}]", source)
	sender := run(t, common+"sinks: [{sink_name: s, type: grpc, topic_name: t, url: 'grpc://%s/Feed/pour'}]", source)
	var want []string
	for i := range 1000 {
		want = append(want, fmt.Sprintf(`{"name":"%d","count":0,"total":0,"ok":false,"low":0.0,"high":0.0}`, i))
	}
	sender.append("t", want...)
	sender.wait()
	ids := dial(t, source).with("idempotency-keys", "x, y")
	for range 2 {
		check(t, ids.fail("/Feed/pour", `{"name":"x"}`, `{"name":"y"}`))
	}
	if got := b.read("t"); len(got) != 1002 || !slices.Equal(got[:1000], want) {
		t.Errorf("%d events arrived, the first %q", len(got), got[:1])
	}
}

func TestAResponseJoinsItsRequest(t *testing.T) {
	t.Parallel()
	p := (&peer{answer: func(r received) (string, error) {
		return event(`{"score":`+member(r.message, "headers", "Give")+`}`, "Node", "n1"), nil
	}}).start(t)
	const app = `
		topics: [{topic_name: t}, {topic_name: scored, key_name: who, schema: "who string, score %s, node string, asked string"}]
		sinks:
		- {sink_name: s, type: grpc-call, topic_name: t, url: "grpc://%s", headers: {Give: "{{give}}"}, response_topic: scored,
		   response_map: {attributes: {node: "trp:Node", asked: "trp:give"}}}`
	b := run(t, app, "int", p.addr)
	b.append("t", `{"who":"a","give":"1"}`, `{"who":"b","give":"2.5"}`)
	b.drain()
	contains(t, b.dead(), "2.5 is not an int")
	check(t, b.deploy(app, "double", p.addr))
	b.retryDead()
	equal(t, b.read("scored"), `{"who":"a","score":1,"node":"n1","asked":"1","give":"1"}`, `{"who":"b","score":2.5,"node":"n1","asked":"2.5","give":"2.5"}`)
	if len(p.all()) != 2 || b.events("scored")[1].Key != "b" {
		t.Errorf("%d calls for %+v", len(p.all()), b.events("scored"))
	}
}

func TestASinkKeepsItsPlaceByItsName(t *testing.T) {
	t.Parallel()
	p := new(peer).start(t)
	const app = "topics: [{topic_name: t}]\nsinks: [{sink_name: %s, type: grpc, topic_name: t, url: 'grpc://%s'%s}]"
	b := run(t, app, "s", testbed.FreeAddr(t), "")
	b.append("t", "1", "2")
	b.blocked()
	contains(t, b.deploy("topics: [{topic_name: t}]"), "--drop")
	check(t, b.deploy(app, "s", p.addr, ""))
	b.wait()
	contains(t, b.deploy(app, "new", p.addr, ""), "start: oldest")
	check(t, b.deploy(app, "new", p.addr, ", start: now"))
	b.append("t", "3")
	b.wait()
	equal(t, p.messages("payload"), "1", "2", "3")
}

func TestRetryOptionsShapeOneAttempt(t *testing.T) {
	t.Parallel()
	for options, most := range map[string]int{
		"enable.retry='false'":                         1,
		"enable.retry='true', max.retry.attempts='3'":  3,
		"enable.retry='true', per.rpc.buffer.size='8'": 1,
		"enable.retry='true', retry.buffer.size='8'":   1,
	} {
		var (
			calls   atomic.Int32
			longest atomic.Int32
		)
		p := (&peer{answer: func(r received) (string, error) {
			earlier := 0
			_, _ = fmt.Sscan(strings.Join(r.md.Get("grpc-previous-rpc-attempts"), ""), &earlier)
			if longest.Store(max(longest.Load(), int32(earlier+1))); calls.Add(1) <= 4 {
				return "", status.Error(codes.Unavailable, "busy")
			}
			return "{}", nil
		}}).start(t)
		b := run(t, `@sink(type='grpc', publisher.url='grpc://%s/EventService/consume', %s, idle.timeout='1800', keep.alive.time='9223372036854775807',
			keep.alive.timeout='20', keep.alive.without.calls='false', channel.termination.waiting.time='5') define stream S (a int);`, p.addr, options)
		b.append("S", `{"a":1}`)
		b.drain()
		if len(p.all()) != 1 || int(longest.Load()) != most {
			t.Errorf("%s: %d arrived, and an attempt had up to %d tries", options, len(p.all()), longest.Load())
		}
	}
}

// openConns counts a gRPC server's connections.
type openConns struct{ atomic.Int32 }

func (*openConns) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*openConns) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*openConns) HandleRPC(context.Context, stats.RPCStats)                         {}

func (o *openConns) HandleConn(_ context.Context, s stats.ConnStats) {
	if _, began := s.(*stats.ConnBegin); began {
		o.Add(1)
	} else {
		o.Add(-1)
	}
}

func TestIdleTimeoutAndTerminationWait(t *testing.T) {
	t.Parallel()
	var open openConns
	arrived, release, finished := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	p := (&peer{options: []grpc.ServerOption{grpc.StatsHandler(&open)}, answer: func(r received) (string, error) {
		if member(r.message, "payload") == "2" {
			close(arrived)
			select {
			case <-release:
			case <-r.ctx.Done():
			}
			finished <- r.ctx.Err()
		}
		return "{}", nil
	}}).start(t)
	b := run(t, "topics: [{topic_name: t}]\nsinks: [{sink_name: s, type: grpc, topic_name: t, url: 'grpc://%s', idle_timeout: 20ms, termination_wait: 100}]", p.addr)
	b.append("t", "1")
	b.wait()
	testbed.Eventually(t, "the idle connection to close", func() bool { return open.Load() == 0 })
	b.append("t", "2")
	<-arrived
	closed, done := context.WithCancel(b.ctx)
	go func() { defer done(); _ = b.Close() }()
	testbed.Eventually(t, "the server to stop", func() bool { return !listens(b.HTTPAddr()) })
	close(release)
	check(t, <-finished)
	<-closed.Done()
}

func TestSecretsAreSentAndNeverShown(t *testing.T) {
	t.Setenv("CONNECTOR_TOKEN", "s3cret{{n}}")
	var requests testbed.Log
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&requests, r.Method, r.URL, r.Header)
		_, password, _ := r.BasicAuth()
		http.Error(w, fmt.Sprint(r.URL, r.Header, password), http.StatusBadRequest)
	}))
	defer web.Close()
	p := (&peer{answer: func(r received) (string, error) {
		return "", status.Error(codes.Unauthenticated, r.md.Get("authorization")[0])
	}}).start(t)
	b := run(t, `
		topics: [{topic_name: t}]
		sinks:
		- {sink_name: a, type: http, topic_name: t, url: "%s/x?api_key=s3cret-q", method: put, username: me, password: s3cret-p,
		   headers: {X-Key: "${CONNECTOR_TOKEN}", X-Note: "{{note}}"}}
		- {sink_name: b, type: grpc, topic_name: t, url: "grpc://%s", metadata: {authorization: Bearer s3cret-m}}
		- {sink_name: c, type: http, topic_name: t, url: "http://%s/hooks/s3cret-path"}`, web.URL, p.addr, testbed.FreeAddr(t))
	b.append("t", `{"note":"a\r\nX-Evil: 1"}`)
	testbed.Eventually(t, "failures", func() bool { return b.status().BlockedCount == 2 && len(b.dead()) == 1 })
	contains(t, &requests, "PUT /x?api_key=s3cret-q", "X-Key:[s3cret{{n}}]", "X-Note:[a%0D%0AX-Evil: 1]", "Basic bWU6czNjcmV0LXA=")
	shown := fmt.Sprint(b.status(), b.dead(), b.log.String(), testbed.Must(b.client.App(b.ctx, "app")))
	if contains(t, shown, "${CONNECTOR_TOKEN}", "Unauthenticated"); strings.Contains(shown, "s3cret") || strings.Contains(shown, "bWU6") {
		t.Errorf("a secret is shown: %s", shown)
	}
}
