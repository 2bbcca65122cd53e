package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// session runs commands against a server. Their arguments are split at spaces.
type session struct {
	*testbed.Server
	t *testing.T
}

func start(t *testing.T) session { return session{testbed.Start(t, "run", testbed.DemoApp(t)), t} }

var varying = regexp.MustCompile(`"(time|position|id|attempts)":("[^"]+"|\d+)`)

// prints checks a command's lines, in which times, positions, ids and attempts are written as _.
func (s session) prints(stdin, command string, lines ...string) {
	s.t.Helper()
	got := varying.ReplaceAllString(s.Must(stdin, strings.Fields(command)...), `"$1":_`)
	if want := strings.Join(lines, "\n"); got != want {
		s.t.Errorf("%s printed\n%s\nwant\n%s", command, got, want)
	}
}

func (s session) fails(stdin, command string, complaints ...string) {
	s.t.Helper()
	wantFailure(s.t, s.Run(stdin, strings.Fields(command)...), complaints...)
}

func wantFailure(t *testing.T, result testbed.Result, complaints ...string) {
	t.Helper()
	for _, complaint := range complaints {
		if result.Code != 1 || result.Stdout != "" || !strings.Contains(result.Stderr, complaint) {
			t.Errorf("got %+v, want a failure with %q", result, complaint)
		}
	}
}

func TestAppend(t *testing.T) {
	s := start(t)
	s.prints(`{"name":"ann","n":1}`+"\r\n\r\n"+`{"name":"bob","n":2}`, "append demo adds", `{"accepted":2,"repeated":0}`)
	s.prints(`[{"who":"ann","n":10}]`, "append demo adds - --key-field who", `{"accepted":1,"repeated":0}`)
	s.prints(`{"n":100,"ref":1}`, "append demo adds --key ann --id-field ref", `{"accepted":1,"repeated":0}`)
	s.prints(`{"n":100,"ref":1} {"n":1000,"ref":2}`, "append demo adds --key ann --id-field ref", `{"accepted":1,"repeated":1}`)
	s.prints("", "append demo adds", `{"accepted":0,"repeated":0}`)
	s.prints("", "wait demo --timeout 1m")
	s.prints("", "scan demo counters", `{"key":"ann","value":1111}`, `{"key":"bob","value":2}`)

	s.prints("", "append demo sales --header by=till "+testbed.WriteFile(t, "sales.csv", "\uFEFFID;Amount\r\n007;1,5\r\n"), `{"accepted":1,"repeated":0}`)
	s.prints("", "read demo sales", `{"key":7,"time":_,"expired":false,"payload":{"id":_,"amount":1.5},"position":_,"headers":{"by":"till"}}`)

	s.fails("", "append demo nothing", `no topic "nothing"; it has adds`)
	s.fails("", "append shop adds", "shop")
	s.fails("", "append demo", "usage: grainmill append APP TOPIC")
}

func TestAppendSaysWhatWasStored(t *testing.T) {
	s := start(t)
	good := strings.Repeat(`{"name":"ann","n":1}`+"\n", 50_000) // several batches
	s.fails(good+"{\"n\":1}\n"+good, "append demo adds", `line 50001: key field "name"`, "first 50000 records (through line 50000) are stored", "--skip 50000")
	s.prints(good+`{"name":"ann","n":1}`+"\n"+good, "append demo adds --skip 50000", `{"accepted":50001,"repeated":0}`)
	s.fails("{", "append demo adds", "line 1", "nothing was stored")
	s.fails(good, "append demo adds --skip 50001", "only 50000")

	// Only the server can tell that this one is bad.
	s.Must(`{"name":"bob","n":1,"ref":"a"}`, "append", "demo", "adds", "--id-field", "ref")
	s.fails(`{"name":"bob","n":1,"ref":"b"}`+"\n"+`{"name":"bob","n":50,"ref":"a"}`+"\n"+`{"name":"bob","n":70,"ref":"c"}`,
		"append demo adds --id-field ref", "line 2", "--skip 1")
	s.prints("", "wait demo")
	s.prints("", "scan demo counters", `{"key":"ann","value":100001}`, `{"key":"bob","value":2}`)
}

func TestSlowPipeFlowsAtOnce(t *testing.T) {
	s := start(t)
	follower := testbed.Spawn(t, s.Command("read", "demo", "adds", "--follow", "--consumer", "tail"))
	watcher := testbed.Spawn(t, s.Command("watch", "demo", "counters", "ann"))
	cmd := s.Command("append", "demo", "adds")
	pipe, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	appender := testbed.Spawn(t, cmd)
	for n := 1; n <= 2; n++ {
		if _, err := io.WriteString(pipe, fmt.Sprintf(`{"name":"ann","n":%d}`+"\n", n)); err != nil {
			t.Fatal(err)
		}
		follower.AwaitOutput(fmt.Sprintf(`"n":%d}`, n))
		watcher.AwaitOutput(fmt.Sprintf(`{"key":"ann","value":%d}`, n*(n+1)/2))
	}
	s.prints("", "delete demo counters ann")
	watcher.AwaitOutput(`{"key":"ann","value":null,"deleted":true}`)
	watcher.Stop()
	follower.Stop()
	s.prints("", "read demo adds --consumer tail")

	appender.Signal(os.Interrupt)
	wantFailure(t, testbed.Result{Code: appender.Wait(), Stderr: appender.Stderr()}, "interrupted", "--skip 2")
}

func TestRead(t *testing.T) {
	s := start(t)
	s.Must("1 2 3", "append", "demo", "notes", "--format", "jsonl")
	event := func(n int) string {
		return fmt.Sprintf(`{"key":"","time":_,"expired":false,"payload":%d,"position":_,"headers":{}}`, n)
	}
	var first struct{ Position string }
	if err := json.Unmarshal([]byte(s.Must("", "read", "demo", "notes", "--limit", "1")), &first); err != nil {
		t.Fatal(err)
	}
	s.prints("", "read demo notes --after "+first.Position, event(2), event(3))
	s.prints("", "read demo notes --from 1h", event(1), event(2), event(3))
	s.prints("", "read demo notes --from 2200-01-01T00:00:00Z")
	s.prints("", "read demo notes --from 7d", event(1), event(2), event(3))
	s.prints("", "read demo notes --from 2001-01-01", event(1), event(2), event(3))
	s.prints("", "read demo notes --from 2200-01-01")
	s.prints("", "read demo notes --from now")
	s.prints("", "read demo notes --consumer audit --limit 2", event(1), event(2))
	s.prints("", "read demo notes --consumer audit", event(3))
	s.fails("", "read demo notes --from yesterday", "oldest, now")
}

func TestGrains(t *testing.T) {
	s := start(t)
	s.prints("", `invoke demo counters ann add {"n":2} --id once`, "2")
	s.prints(`{"n":2}`, `invoke demo counters ann add - --id once`, "2")
	s.prints("", `invoke demo counters ann headers --header a=b=c`, `{"a":"b=c"}`)
	s.prints("", `invoke demo counters bob remember ["<x>",2]`, "null")
	s.prints("", "get demo counters ann", "2")
	s.prints("", "get demo counters bob", "null")
	s.prints("", "get demo counters bob --list history", `{"index":0,"value":"<x>"}`, `{"index":1,"value":2}`)
	s.fails("", "get demo counters cy", "cy")
	s.fails("", "get demo counters cy --map m", "cy")
	s.fails("", "invoke demo counters ann echo hello", "double quotes")
	s.fails("", `invoke demo counters ann work {"reject":"poor"}`, "rejected", "poor")
	s.fails("", `invoke demo counters ann work {"fail":"broken"}`, "failed", "broken")
	s.fails("", "invoke demo counters cy hold --timeout 50ms", "may still take effect")

	s.fails("", "put demo numbers 5 -1.5", "-1.5 is not a flag", "put -- before it")
	s.prints("", `put demo numbers -- -5 -1.5`)
	s.prints("", `put demo numbers 12 "x" --map m --map-key k`)
	s.prints("", `put demo blobs /w== true`)
	s.prints("", "scan demo numbers", `{"key":-5,"value":-1.5}`, `{"key":12,"value":null}`)
	s.prints("", "scan demo numbers --from 0", `{"key":12,"value":null}`)
	s.prints("", "scan demo blobs --prefix /w", `{"key":"/w==","value":true}`)
	s.prints("", "get demo numbers 12 --map m --map-key k", `"x"`)
	s.prints("", "delete demo numbers 12 --map m --map-key k")
	s.prints("", "delete demo numbers -- -5")
	s.prints("", "scan demo numbers")
	s.fails("", "put demo numbers one 1", "not a long")
}

func TestLoad(t *testing.T) {
	s := start(t)
	s.prints("", "load demo plain --key-field sku "+testbed.WriteFile(t, "p.csv", "sku,price\ntea,3\njam,4\n"), `{"count":2}`)
	s.prints(`{"key":"a","value":1} {"key":"b","value":1,"more":2}`, "load demo plain", `{"count":2}`)
	all := []string{
		`{"key":"a","value":1}`, `{"key":"b","value":{"key":"b","value":1,"more":2}}`,
		`{"key":"jam","value":{"sku":"jam","price":"4"}}`, `{"key":"tea","value":{"sku":"tea","price":"3"}}`,
	}
	s.prints("", "scan demo plain", all...)
	s.prints("", "scan demo plain --limit 1 --from b --to t", all[1])

	s.prints(strings.Join(all, "\n"), "load demo counters --key copy --map m", `{"count":4}`)
	s.prints("", "get demo counters copy --map m", all...)
	s.prints("", "get demo counters copy --map m --prefix j", all[2])
	s.prints(`{"shop":"x","item":7,"n":2}`, "load demo counters --key-field shop --map stock --map-key-field item --value-field n", `{"count":1}`)
	s.prints("", "get demo counters x --map stock", `{"key":"7","value":2}`)
	s.fails(`{"key":"c","n":1}`+"\n"+`{"key":"d"}`, "load demo plain --value-field n", `line 2: value field "n"`, "--skip 1")
	s.fails("", "load demo plain --key a", "name of a map")
}

func TestMapKeysThatAreNotText(t *testing.T) {
	s := start(t)
	s.prints("", "put demo plain a 1 --map m --map-key \xfe")
	s.prints("", "put demo plain a 2 --map m --map-key \xff")
	s.prints("", `put demo plain a 3 --map m --map-key {"base64":"/w=="}`)
	entries := []string{`{"key":"{\"base64\":\"/w==\"}","value":3}`, `{"key":{"base64":"/g=="},"value":1}`, `{"key":{"base64":"/w=="},"value":2}`}
	s.prints("", "get demo plain a --map m", entries...)
	s.prints(strings.Join(entries, "\n"), "load demo plain --key copy --map m", `{"count":3}`)
	s.prints("", "get demo plain copy --map m", entries...)
	s.prints("", "get demo plain copy --map m --map-key \xff", "2")
	for _, key := range []string{`{"base64":"?"}`, `{"base64":null}`, `{"base64":"/w==","more":""}`, `{}`, `null`, `1.5`} {
		s.fails(`{"key":`+key+`,"value":1}`, "load demo plain --key copy --map m", "line 1", "it must be text")
	}
}

func TestFailures(t *testing.T) {
	s := start(t)
	s.Must(`{"name":"stuck","fail":"broken"} {"name":"poor","reject":"no funds"}`, "append", "demo", "jobs")
	s.fails("", "wait demo", `blocked: counters "stuck" in work`, "broken", `counters "poor" in work`, "no funds")
	s.fails("", "wait demo --allow-dead", "blocked grains remain: 1")
	s.prints("", "status", `{"app":"demo","version":1,"lag":0,"parked":1,"subscriptions":[`+
		`{"name":"adding","topic":"adds","table":"counters","action":"add","lag":0},{"name":"working","topic":"jobs","table":"counters","action":"work","lag":0}],`+
		`"blocked_count":1,"blocked":[{"table":"counters","key":"stuck","action":"work","error":"broken","attempts":_}],"dead_count":1,"counters":{},"gauges":{}}`)
	s.prints("", "dead list demo",
		`{"id":_,"table":"counters","key":"poor","action":"work","error":"no funds","attempts":_,"time":_,"payload":{"name":"poor","reject":"no funds"},"headers":{}}`)
	var letter struct{ ID string }
	if err := json.Unmarshal([]byte(s.Must("", "dead", "list", "demo")), &letter); err != nil {
		t.Fatal(err)
	}
	s.prints("", "dead set-aside demo counters stuck")
	s.prints("", "wait demo --allow-dead")
	s.prints("", "dead drop demo "+letter.ID, `{"count":1}`)
	s.prints("", "put demo plain fixed true")
	s.prints("", "dead retry demo", `{"count":1}`)
	s.prints("", "wait demo")
	s.prints("", "scan demo counters", `{"key":"stuck","value":1}`)
	s.fails("", "dead bury demo", "unknown command")
}
