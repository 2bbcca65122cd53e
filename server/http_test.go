package server_test

import (
	"bufio"
	"bytes"
	"io"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/testbed/demo"
	"github.com/grainmill/grainmill/server"
)

// web makes requests as curl does. A path with no leading slash is relative to the demo app.
type web struct {
	*server.Server
	t    *testing.T
	data string
}

func startWeb(t *testing.T, config server.Config) web { return web{start(t, config), t, config.Data} }

func (w web) open(request, body string, headers ...string) *http.Response {
	w.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	if path[0] != '/' {
		path = "/v1/apps/demo/" + path
	}
	r, err := http.NewRequestWithContext(testbed.Context(w.t), method, "http://"+w.HTTPAddr()+path, strings.NewReader(body))
	check(w.t, err)
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for _, header := range headers {
		name, text, _ := strings.Cut(header, ": ")
		if r.Header.Set(name, text); name == "Host" {
			r.Host = text
		}
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	check(w.t, err)
	return response
}

// want checks the status and the body, in which * stands for any text. It returns what the first * stood for.
func (w web) want(status int, pattern, request, body string, headers ...string) string {
	w.t.Helper()
	response := w.open(request, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(w.t, err)
	match := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, "(.*?)") + "\n?$()").FindSubmatch(text)
	if response.StatusCode != status || match == nil {
		w.t.Fatalf("%s gave %d %s, want %d %s", request, response.StatusCode, text, status, pattern)
	}
	return string(match[1])
}

func (w web) bearer() string {
	token, err := os.ReadFile(filepath.Join(w.data, "admin.token"))
	check(w.t, err)
	return "Authorization: Bearer " + strings.TrimSpace(string(token))
}

func TestHTTPTopics(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	w.want(200, `{"accepted":2,"repeated":0}`, "POST topics/adds/events", `[{"name":"ann","n":1},{"name":"bob","n":2}]`)
	for range 2 {
		w.want(200, "*", "POST topics/adds/events?key=ann", `{"n":10}`, "Idempotency-Key: k")
	}
	w.want(409, `{"error":"*","class":"conflict"}`, "POST topics/adds/events?key=ann", `{"n":11}`, "Idempotency-Key: k")
	w.want(400, `*line 2*nothing was stored*`, "POST topics/adds/events", `{"name":"ann","n":100}`+"\n{}")
	w.want(400, `*unknown parameter*`, "POST topics/adds/events?kye=ann", `{"name":"ann","n":100}`)
	w.want(413, `*limit*`, "POST topics/adds/events", strings.Repeat("\n", 16<<20+1))
	w.want(404, `*it has adds*`, "POST topics/nothing/events", "1")
	w.want(405, `*GET, POST*`, "PUT topics/adds/events", "1")
	w.want(200, `{"blocked_count":0,"blocked":[],"dead_count":0}`, "POST wait", "")
	w.want(200, `{"key":"ann","value":11}`, "GET tables/counters/grains/ann", "")

	w.want(200, `{"accepted":2,"repeated":0}`, "POST topics/sales/events?header=a=b&id_field=id", "id,amount\n1,2.5\n2,3\n", "Content-Type: text/csv")
	w.want(409, `*line 3*`, "POST topics/sales/events?header=a=b&id_field=id", "id,amount\n3,1\n2,4\n")
	second := `{"key":2,"time":*,"expired":false,"payload":{"id":2,"amount":3},"position":"*","headers":{"a":"b"}}`
	position := w.want(200, `{"key":1,*}`, "GET topics/sales/events?limit=1", "")
	position = regexp.MustCompile(`"position":"(.*?)"`).FindStringSubmatch(position)[1]
	w.want(200, second, "GET topics/sales/events?after="+url.QueryEscape(position), "")
	w.want(200, "", "GET topics/sales/events?from=now", "")
	w.want(404, "*", "GET topics/sales/consumers/audit", "")
	w.want(200, "*", "PUT topics/sales/consumers/audit", `{"position":"`+position+`"}`)
	w.want(200, `{"position":"`+position+`"}`, "GET topics/sales/consumers/audit", "")
	w.want(200, second, "GET topics/sales/events?consumer=audit", "")
}

func TestHTTPInvoke(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	const ann = "POST tables/counters/grains/ann/actions/"
	for range 2 {
		w.want(200, "2", ann+"add", `{"n":2}`, "Idempotency-Key: a")
		w.want(422, `{"error":"*poor","class":"rejected"}`, ann+"work", `{"reject":"poor"}`, "Idempotency-Key: b")
		w.want(503, `{"error":"*broken","class":"failed"}`, ann+"work", `{"fail":"broken"}`, "Idempotency-Key: c")
	}
	w.want(409, "*", ann+"add", `{"n":3}`, "Idempotency-Key: a")
	w.want(200, "{}", "PUT tables/plain/grains/fixed", "true")
	w.want(422, "*", ann+"work", `{"reject":"poor"}`, "Idempotency-Key: b")
	w.want(200, "3", ann+"work", `{"fail":"broken"}`, "Idempotency-Key: c")

	w.want(200, "null", ann+"echo", "")
	w.want(200, `{"a":"<b>"}`, ann+"echo", "{\n \"a\": \"<b>\"\n}\n")
	w.want(200, `{"h":"v"}`, ann+"headers?header=h=v", "")
	w.want(400, "*invalid JSON*", ann+"echo", "hello")
	w.want(403, "*internal*", ann+"hidden", "")
	w.want(404, "*", ann+"nothing", "")

	testbed.Eventually(t, "the call to be held", func() bool {
		w.want(504, "*same Idempotency-Key*", "POST tables/counters/grains/bob/actions/hold?timeout=20ms", "", "Idempotency-Key: d")
		_, err := testbed.Dial(t, w.Addr()).Table("demo", "counters").Get(t.Context(), "bob")
		return err == nil
	})
	w.want(200, "null", "POST tables/counters/grains/bob/actions/release", `"late"`)
	w.want(200, `"late"`, "POST tables/counters/grains/bob/actions/hold", "", "Idempotency-Key: d")
}

func TestHTTPKeys(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	for path, key := range map[string]string{
		"": "", ".": ".", "..": "..", "%2E%2E%2E": "...", "%2F": "/", "a%2F..%2Fb": "a/../b", "~": "~", "%25%20%3F+": "% ?+", "%C3%A9": "é", "actions": "actions",
	} {
		w.want(200, "1", "POST tables/counters/grains/"+path+"/actions/add", `{"n":1}`)
		w.want(200, `{"key":`+client.Text(key).String()+`,"value":1}`, "GET tables/counters/grains/"+path, "")
	}
	w.want(404, "*%2F*", "GET tables/counters/grains/a/b", "")
	w.want(200, "{}", "PUT tables/numbers/grains/-07", "1")
	w.want(200, `{"key":-7,"value":1}`, "GET tables/numbers/grains/-7", "")
	w.want(400, "*not a long*", "GET tables/numbers/grains/x", "")
	w.want(200, "{}", "PUT tables/blobs/grains/_w", "1")
	w.want(200, `{"key":"/w==","value":1}`, "GET tables/blobs/grains/%2Fw==", "")
}

func TestHTTPTables(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	w.want(200, `{"count":3}`, "POST tables/plain/grains?key_field=k&value_field=v", "k,v\na,1\nb,2\nc,3\n")
	w.want(200, "{}", "DELETE tables/plain/grains/c", "")
	w.want(404, `{"error":"*","class":"not_found"}`, "GET tables/plain/grains/c", "")
	w.want(400, "*DELETE*", "PUT tables/plain/grains/a", "")
	next := w.want(200, `{"items":[{"key":"a","value":"1"}],"next":"*"}`, "GET tables/plain/grains?limit=1", "")
	w.want(200, `{"items":[{"key":"b","value":"2"}]}`, "GET tables/plain/grains?from="+url.QueryEscape(next), "")
	w.want(200, `{"items":[]}`, "GET tables/plain/grains?prefix=z", "")

	w.want(200, `{"count":2}`, "POST tables/plain/grains?key=m&map=stock", `{"key":"x","value":1} {"key":"y","value":2}`)
	w.want(200, "{}", "PUT tables/plain/grains/m?map=stock&map_key=z", "3")
	w.want(200, "{}", "DELETE tables/plain/grains/m?map=stock&map_key=x", "")
	w.want(400, "*", "DELETE tables/plain/grains/m?map=stock", "")
	w.want(200, `{"key":"m","value":null}`, "GET tables/plain/grains/m", "")
	w.want(200, `{"items":[{"key":"y","value":2}]}`, "GET tables/plain/grains/m?map=stock&to=z", "")
	w.want(200, `{"key":"z","value":3}`, "GET tables/plain/grains/m?map=stock&map_key=z", "")
	w.want(404, "*", "GET tables/plain/grains/m?map=stock&map_key=x", "")
	check(t, testbed.Dial(t, w.Addr()).Table("demo", "plain").Write(t.Context(), client.MapPut("m", "stock", "\xff", client.Int(4))))
	w.want(200, "{}", "PUT tables/plain/grains/m?map=stock&map_key=%FE", "5")
	w.want(200, `{"items":[*{"key":{"base64":"/g=="},"value":5}],"next":{"base64":"/w=="}}`, "GET tables/plain/grains/m?map=stock&limit=3", "")
	w.want(200, `{"items":[{"key":{"base64":"/w=="},"value":4}]}`, "GET tables/plain/grains/m?map=stock&from=%FF", "")
	w.want(200, `{"key":{"base64":"/w=="},"value":4}`, "GET tables/plain/grains/m?map=stock&map_key=%FF", "")

	w.want(200, "null", "POST tables/counters/grains/a/actions/remember", "[5,6,7]")
	w.want(200, `{"items":[{"index":1,"value":6}],"next":2}`, "GET tables/counters/grains/a?list=history&from=1&limit=1", "")
}

func TestHTTPStreamsEndAtClose(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	lines := func(request string) func(string) {
		response := w.open(request, "")
		t.Cleanup(func() { response.Body.Close() })
		scanner := bufio.NewScanner(response.Body)
		return func(want string) {
			t.Helper()
			if !scanner.Scan() || !strings.Contains(scanner.Text(), want) {
				t.Fatalf("%s gave %q, %v; want %s", request, scanner.Text(), scanner.Err(), want)
			}
		}
	}
	events, changes := lines("GET topics/adds/events?follow&from=now"), lines("GET tables/counters/changes?key=ann")
	changes(`{"listing":"starts"}`)
	changes(`{"listing":"ends"}`)
	w.want(200, "*", "POST topics/adds/events", `{"name":"bob","n":1} {"name":"ann","n":2}`)
	events(`"key":"bob"`)
	events(`"key":"ann"`)
	changes(`{"key":"ann","value":2}`)
	check(t, w.Close())
	events("the server is stopping")
	changes("the server is stopping")
}

func TestHTTPFailures(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	w.want(200, "*", "POST topics/jobs/events", `{"name":"stuck","fail":"broken"} {"name":"poor","reject":"no funds"}`)
	w.want(409, `*"blocked":[{"table":"counters","key":"stuck","action":"work","error":"broken"*"dead_count":1}`, "GET wait?allow_dead", "")
	w.want(200, `{"app":"demo",*"blocked_count":1,*`, "GET status", "")
	id := w.want(200, `{"items":[{"id":"*","table":"counters","key":"poor",*}]}`, "GET dead", "")
	w.want(200, "{}", "POST tables/counters/grains/stuck/set-aside", "")
	w.want(200, `*"dead_count":2}`, "GET wait?allow_dead=true", "")
	next := w.want(200, `{"items":[*],"next":"*"}`, "GET dead?limit=1", "")
	if strings.Count(next, `"table"`) != 1 {
		t.Errorf("a page of one is %s", next)
	}
	w.want(400, "*", "POST dead/drop", `{"ids":["x"]}`)
	w.want(200, `{"count":1}`, "POST dead/drop?id="+url.QueryEscape(id), "")
	w.want(200, "{}", "PUT tables/plain/grains/fixed", "true")
	w.want(200, `{"count":1}`, "POST dead/retry", "")
	w.want(200, "*", "GET wait", "")
	w.want(200, `{"items":[{"key":"stuck","value":1}]}`, "GET tables/counters/grains", "")
}

func TestHTTPDeploy(t *testing.T) {
	w := startWeb(t, server.Config{Data: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"})
	plugin, err := os.ReadFile(testbed.Build(t, "../internal/testbed/demo/plugin"))
	check(t, err)
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	check(t, form.WriteField("app", demo.YAML))
	check(t, form.WriteField("plugin", string(plugin)))
	check(t, form.Close())
	contentType := "Content-Type: " + form.FormDataContentType()

	w.want(401, "*", "POST /v1/apps", "app_name: empty")
	w.want(400, "*unexpected EOF*", "POST /v1/apps", body.String()[:body.Len()/2], contentType, w.bearer())
	w.want(200, `{"app":"demo","version":1,*`, "POST /v1/apps", body.String(), contentType, w.bearer())
	w.want(200, "1", "POST tables/counters/grains/a/actions/echo", "1")
	w.want(200, `{"app":"empty","version":1,"topics":[],"tables":[]}`, "POST /v1/apps", "app_name: empty", w.bearer())
	w.want(400, "*app.yaml:1*", "POST /v1/apps", "name: empty", w.bearer())
	w.want(401, "*", "DELETE /v1/apps/demo", "", "Authorization: Bearer guess")
	w.want(200, `{"app":"demo",*`, "GET /v1/apps/demo", "")
	w.want(200, "{}", "DELETE /v1/apps/demo", "", w.bearer())
	w.want(200, `{"items":[{"app":"empty","version":1,"topics":[],"tables":[]}]}`, "GET /v1/apps", "")
}

func TestRequireAuth(t *testing.T) {
	config := demoConfig(t)
	config.RequireAuth = true
	w := startWeb(t, config)
	w.want(200, `{"status":"ok"}`, "GET /healthz", "")
	w.want(200, `{"status":"ok"}`, "GET /readyz", "")
	w.want(401, "*", "GET status", "")
	w.want(200, "*", "GET status", "", w.bearer())

	ctx := testbed.Context(t)
	_, err := grpc_health_v1.NewHealthClient(dial(t, w.Server)).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	check(t, err)
	if _, err = testbed.Dial(t, w.Addr()).Table("demo", "counters").Invoke(ctx, "a", "echo", client.Value{}); err == nil || !strings.Contains(err.Error(), "admin token") {
		t.Errorf("a call with no token gave %v", err)
	}
}

// Every request here goes to the test's own server; only its headers are those of a foreign page.
func TestForeignPagesAreRefused(t *testing.T) {
	w := startWeb(t, demoConfig(t))
	for _, headers := range [][]string{
		{"Origin: http://other.example"},
		{"Origin: null"},
		{"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate"},
		{"Sec-Fetch-Site: same-site"},
		{"Host: rebound.example:5057", "Origin: http://rebound.example:5057", "Sec-Fetch-Site: same-origin"},
		{"Host: localhost.rebound.example"},
	} {
		w.want(403, "*", "POST tables/counters/grains/a/actions/add", `{"n":1}`, headers...)
		w.want(403, "*", "GET tables/counters/grains", "", headers...)
		w.want(403, "*", "GET /%761/apps", "", headers...)
	}
	for _, headers := range [][]string{{"Origin: http://" + w.HTTPAddr()}, {"Sec-Fetch-Site: none"}, {"Host: LOCALHOST:80"}, {"Host: [::1]:80"}} {
		w.want(200, `{"items":[]}`, "GET tables/counters/grains", "", headers...)
	}
}
