package server_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

const relayYAML = `
app_name: demo
topics:
  - {topic_name: in, key_name: name}
  - {topic_name: out, schema: n long}
tables:
  - table_name: relays
    action_handlers:
      - name: Relays
        type: go
        actions:
          - action_name: split
            subscriptions: [{subscription_name: splitting, topic_name: in, topic_key: group}]
          - action_name: pass
          - action_name: doze
`

var relayActions = handler.Actions{
	"split": handler.Typed(func(g *handler.Grain, _ handler.Message, p struct {
		N            int
		Fail, Reject string
	}) error {
		for i := range p.N {
			g.Send("relays", fmt.Sprint("r", i), "pass", handler.Int(int64(i)))
		}
		switch g.Count("odd \"name\"\n", 1); {
		case p.Fail != "":
			return errors.New(p.Fail)
		case p.Reject != "":
			return handler.Reject(errors.New(p.Reject))
		}
		return nil
	}),
	"pass": func(g *handler.Grain, m handler.Message) error {
		g.Publish("out", g.Key(), handler.JSON(map[string]int64{"n": m.Payload.Int()}))
		g.Gauge("level", 7)
		return nil
	},
	"doze": func(*handler.Grain, handler.Message) error {
		time.Sleep(30 * time.Millisecond)
		return nil
	},
}

func startApp(t *testing.T, yaml string, actions handler.Actions, shards int) web {
	config := demoConfig(t)
	config.Actions, config.Shards, config.Prepare = actions, shards, func(s *server.Server) error {
		_, err := s.DeploySource(t.Context(), "app.yaml", []byte(yaml))
		return err
	}
	return startWeb(t, config)
}

func (w web) read(request string, headers ...string) []byte {
	w.t.Helper()
	response := w.open(request, "", headers...)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		w.t.Fatalf("%s gave %d %s, %v", request, response.StatusCode, body, err)
	}
	return body
}

// total sums the samples that match a pattern.
func total(metrics []byte, pattern string) (sum float64) {
	for _, match := range regexp.MustCompile(`(?m)^grainmill_`+pattern+`.* (\S+)$`).FindAllSubmatch(metrics, -1) {
		n, _ := strconv.ParseFloat(string(match[1]), 64)
		sum += n
	}
	return sum
}

func TestMetricsCountWhatHappened(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{1, 3} {
		w := startApp(t, relayYAML, relayActions, shards)
		var events strings.Builder
		for i := range 500 {
			fmt.Fprintf(&events, `{"name":"k%d","group":"g%d","n":4}`+"\n", i, i%7)
		}
		events.WriteString(`{"name":"a","group":"a","n":9,"reject":"no"}` + "\n" + `{"name":"b","group":"b","n":9,"fail":"broken"}`)
		w.want(200, "*", "POST topics/in/events", events.String())
		w.want(200, "null", "POST tables/relays/grains/z/actions/doze", "")
		w.want(409, "*", "POST wait", "")
		metrics := w.read("GET /metrics")
		for pattern, want := range map[string]float64{
			`turns_total{action="split"`: 501, `turns_total{action="pass"`: 2000, `turn_rejections_total`: 1,
			`sends_total{action="split".*to_action="pass"`: 2000, `publishes_total{action="pass".*topic="out"`: 2000,
			`topic_events.*topic="in"`: 502, `topic_events.*topic="out"`: 2000, `blocked_grains`: 1, `dead_letters`: 1, `parked_messages`: 1,
			`handler_total.*name="odd \\"name\\"\\n"`: 500, `handler_value.*"level"`: 7, `app_running`: 1,
			`turn_seconds_count{action="doze"`: 1, `turn_seconds_bucket{action="doze".*le="0.025"`: 0, `raft_leader`: float64(shards + 1),
		} {
			if got := total(metrics, pattern); got != want {
				t.Errorf("on %d shards %s is %v, want %v", shards, pattern, got, want)
			}
		}
		for _, pattern := range []string{
			`turn_failures_total`, `turn_seconds_count{action="pass"`, `commit_seconds_count.*"epoch"`, `commit_seconds_count.*"append"`,
			`disk_syncs_total`, `disk_written_bytes_total`, `disk_free_bytes`, `raft_applied_index`, `pebble_disk_bytes`,
		} {
			if total(metrics, pattern) <= 0 {
				t.Errorf("on %d shards %s is not above 0", shards, pattern)
			}
		}
		testbed.Eventually(t, "no lag", func() bool { return total(w.read("GET /metrics"), "lag_events") == 0 })
		if problems, err := promlint.New(bytes.NewReader(metrics)).Lint(); err != nil || len(problems) > 0 {
			t.Error(problems, err)
		}
	}
}

func TestMetricsShowOnlyATokensApps(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	admin := ownClient(t, w.Server)
	for app, want := range map[string][2]bool{"demo": {true, false}, "other": {false, false}, client.AllApps: {true, true}} {
		metrics := string(w.read("GET /metrics", "Authorization: Bearer "+newToken(t, admin, fmt.Sprintf("t%x", app), app, client.RightRead)))
		if got := [2]bool{strings.Contains(metrics, "demo"), strings.Contains(metrics, "raft_term")}; got != want {
			t.Errorf("a token for %s sees the app and the node: %v, want %v", app, got, want)
		}
	}
}

func TestProfilesAreForAdmins(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	w.want(401, "*", "GET /debug/pprof/heap", "")
	w.want(404, "*", "GET /debug/pprof/nothing", "", w.bearer())
	for request, start := range map[string]string{"heap": "\x1f\x8b", "profile?seconds=0": "\x1f\x8b", "trace?seconds=0": "go 1.", "goroutine?debug=1": "goroutine profile"} {
		if body := w.read("GET /debug/pprof/"+request, w.bearer()); !bytes.HasPrefix(body, []byte(start)) {
			t.Errorf("%s begins %.20q", request, body)
		}
	}
}

func TestLagOfAStuckSink(t *testing.T) {
	t.Parallel()
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }))
	defer endpoint.Close()
	w := startApp(t, relayYAML+"sinks: [{sink_name: out, type: http, topic_name: out, url: '"+endpoint.URL+"'}]", relayActions, 3)
	w.want(200, "*", "POST topics/in/events", `{"name":"a","group":"a","n":20}`)
	testbed.Eventually(t, "a lag of 20", func() bool { return total(w.read("GET /metrics"), `lag_events.*topic="out"`) == 20 })
}

func TestEachNodeExportsItsPart(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "6")
	c.Settle()
	ctx, admin := testbed.Context(t), c.Client()
	c.Running()[0].Must("", "deploy", testbed.DemoApp(t), "--token-file", c.TokenFile())
	for i := range 30 {
		_, err := admin.Table("demo", "counters").Invoke(ctx, fmt.Sprint(i), "remember", handler.JSON([]int{1, 2}))
		check(t, err)
	}
	c.Running()[0].Must(`{"name":"ann","n":1}`, "append", "demo", "adds")
	get := func(n *testbed.Node, path string) []byte {
		response, err := http.Get("http://" + n.HTTPAddr + path)
		check(t, err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		check(t, err)
		return body
	}
	testbed.Eventually(t, "30 turns in all, and some on each node", func() bool {
		sum, least := 0.0, 30.0
		for _, n := range c.Running() {
			own := total(get(n, "/metrics"), `turns_total{action="remember"`)
			sum, least = sum+own, min(least, own)
		}
		return sum == 30 && least > 0
	})
	for _, n := range c.Running() {
		testbed.Eventually(t, "the whole count on one node", func() bool {
			activity := string(get(n, "/v1/apps/demo/activity"))
			return strings.Contains(activity, `"name":"remember","table":"counters","count":30,`) && strings.Contains(activity, `"name":"adds","count":1}`)
		})
		if parts := get(n, "/v1/apps/demo/tables/counters/grains/7/parts"); !bytes.Contains(parts, []byte(`"name":"history","length":2`)) {
			t.Errorf("the parts are %s", parts)
		}
	}
}
