package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/query/vector"
	"github.com/grainmill/grainmill/internal/testbed"
)

// simulateHere runs the command in this process.
func simulateHere(t *testing.T, app, input string, flags ...string) (string, error) {
	var out strings.Builder
	cmd := simulateCommand()
	cmd.SilenceErrors, cmd.SilenceUsage = true, true
	cmd.SetOut(&out)
	cmd.SetArgs(append([]string{app, testbed.WriteFile(t, "in.jsonl", input)}, flags...))
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

func simulateApart(t *testing.T, app, input string, flags ...string) testbed.Result {
	return testbed.Run(t, testbed.Command(t, append([]string{"simulate", app, "-"}, flags...)...), input)
}

func TestSimulateVectors(t *testing.T) {
	t.Parallel()
	for i, v := range vector.Load(t) {
		t.Run(v.Name, func(t *testing.T) {
			var input strings.Builder
			for _, e := range v.Input {
				fmt.Fprintf(&input, `{"topic":"S","time":%d,"payload":%s}`+"\n", e.TS, e.Data)
			}
			app, until := testbed.WriteFile(t, "case.siddhi", v.Siddhi()), fmt.Sprint("--until=", v.AdvanceTo)
			out, err := simulateHere(t, app, input.String(), until)
			if err != nil {
				t.Fatal(err)
			}
			v.Compare(t, vectorRows(t, out))
			if i%20 == 0 {
				v.Compare(t, vectorRows(t, simulateApart(t, app, input.String(), until).Stdout))
			}
		})
	}
}

func vectorRows(t *testing.T, out string) (rows []vector.Row) {
	for line := range strings.Lines(out) {
		var e struct {
			vector.Row
			Topic   string
			Time    int64
			Payload json.RawMessage
		}
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		if e.TS, e.Data = e.Time, e.Payload; e.Topic == "Out" {
			rows = append(rows, e.Row)
		}
	}
	return rows
}

const chain = `define stream S (k string, v int);
partition with (k of S) begin from S#window.timeBatch(1 sec) select k, sum(v) as total insert into Sums; end;
from Sums[total > 2] select k insert into Large;`

func wantLines(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n") + "\n"; got != want {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestSimulateChain(t *testing.T) {
	t.Parallel()
	app := testbed.WriteFile(t, "chain.siddhi", chain)
	input := "\uFEFF" + `{"topic":"S","time":100,"payload":{"k":"a","v":3}}` + "\r\n\r\n" + `{"topic":"S","time":2e2,"payload":{"k":null,"v":1}}
		{"topic":"S","time":300,"payload":{"k":"b","v":1},"headers":{"by":"me"}}
		{"topic":"Sums","time":1200,"payload":{"k":"fed","total":9}}
		{"topic":"S","time":1301,"payload":{"k":"c","v":7}}`
	result := simulateApart(t, app, input, "--until", "1300")
	wantLines(t, result.Stdout,
		`{"topic":"Sums","at":1100,"time":100,"key":"a","expired":false,"payload":{"k":"a","total":3}}`,
		`{"topic":"Large","at":1100,"time":100,"key":"","expired":false,"payload":{"k":"a"}}`,
		`{"topic":"Large","at":1200,"time":1200,"key":"","expired":false,"payload":{"k":"fed"}}`,
		`{"topic":"Sums","at":1300,"time":300,"key":"b","expired":false,"payload":{"k":"b","total":1},"headers":{"by":"me"}}`)
	if result.Code != 0 || !strings.Contains(result.Stderr, `dead letter: queries.S_to_Sums`) || !strings.Contains(result.Stderr, "leaves out 1 of 5 events") {
		t.Errorf("got %+v", result)
	}
}

// An input to a query's topic makes the clock wait for the app, which must change no row.
func TestSimulateBacklogChangesNothing(t *testing.T) {
	t.Parallel()
	app := testbed.WriteFile(t, "chain.siddhi", chain)
	var input strings.Builder
	for i := range 3000 {
		fmt.Fprintf(&input, `{"topic":"S","time":%d,"payload":{"k":"k%d","v":1}}`+"\n", i*37, i%7)
	}
	ahead, errAhead := simulateHere(t, app, input.String(), "--until=200000")
	waiting, errWaiting := simulateHere(t, app, input.String()+`{"topic":"Sums","time":200000,"payload":{"k":"","total":0}}`)
	if errAhead != nil || errWaiting != nil || ahead != waiting || strings.Count(ahead, "\n") < 1500 {
		t.Errorf("got %d and %d bytes: %v, %v", len(ahead), len(waiting), errAhead, errWaiting)
	}
}

func TestSimulateAppliesATTLInTheGapsOfItsInput(t *testing.T) {
	t.Parallel()
	app := testbed.WriteFile(t, "app.yaml", `
app_name: gaps
topics: [{topic_name: in, schema: v long}]
tables:
  - table_name: sums
    ttl: 1m
    action_handlers:
      - type: window
        actions: [{action_name: sum, partition_by: none, query: "from in#window.length(10) select sum(v) as sum insert into out"}]`)
	const events, hour = 200, 3_600_000
	var input strings.Builder
	for i := range events {
		fmt.Fprintf(&input, `{"topic":"in","time":%d,"payload":{"v":1}}`+"\n", (1+i)*hour)
	}
	if out, err := simulateHere(t, app, input.String()); err != nil || strings.Count(out, `{"sum":1}`) != events {
		t.Errorf("each sum should start afresh: %v\n%.600s", err, out)
	}
}

func TestSimulateCustomWindow(t *testing.T) {
	t.Parallel()
	result := simulateApart(t, "../../samples/customwindow", `{"topic":"contacts","time":1000,"payload":{"door":"front","state":"open"}}
		{"topic":"contacts","time":1500,"payload":{"door":"front","state":"shut"}}`, "--until", "9000")
	wantLines(t, result.Stdout, `{"topic":"changes","at":3500,"time":1500,"key":"front","expired":false,"payload":{"door":"front","state":"shut"}}`)
}

func TestSimulateFailures(t *testing.T) {
	t.Parallel()
	app := testbed.DemoApp(t, "- action_name: work\n", "- action_name: work\n            error_sink_topic: notes\n")
	result := simulateApart(t, app, `{"topic":"notes","time":4,"payload":"not published"}
		{"topic":"jobs","time":5,"payload":{"name":"ann","reject":"no"}}
		{"topic":"jobs","time":6,"key":"bob","payload":{"fail":"down"}}`, "--until", "2000000000000")
	wantLines(t, varying.ReplaceAllString(result.Stdout, `"$1":_`), `{"topic":"notes","at":5,"time":_,"key":"ann","expired":false,"payload":`+
		`{"id":_,"table":"counters","key":"ann","action":"work","error":"no","attempts":_,"payload":{"name":"ann","reject":"no"}}}`)
	result.Stdout = ""
	wantFailure(t, result, `dead letter: counters "ann" in work: no`, `blocked: counters "bob" in work`, "blocked grains remain: 1")
}

func TestSimulateBadLines(t *testing.T) {
	t.Parallel()
	app := testbed.DemoApp(t)
	for line, cause := range map[string]string{
		`{"topic":"notes","time":9,"payload":`:                       "JSON",
		`7`:                                                          "not a JSON object",
		`{"time":9,"payload":1}`:                                     `"topic" is missing`,
		`{"topic":"note","time":9,"payload":1}`:                      `no topic "note"; it has adds`,
		`{"topic":"notes","payload":1}`:                              `"time" is missing`,
		`{"topic":"notes","time":"9","payload":1}`:                   "Unix milliseconds",
		`{"topic":"notes","time":9.5,"payload":1}`:                   "Unix milliseconds",
		`{"topic":"notes","time":1700000000000000,"payload":1}`:      "Unix milliseconds",
		`{"topic":"notes","time":4,"payload":1}`:                     "sort the events by time",
		`{"topic":"notes","time":9}`:                                 `"payload" is missing`,
		`{"topic":"notes","time":9,"payload":1,"Key":"a"}`:           `unknown field "Key"`,
		`{"topic":"notes","time":9,"payload":1,"headers":[]}`:        `"headers" must be`,
		`{"topic":"adds","time":9,"payload":{}}`:                     `key field "name"`,
		`{"topic":"sales","time":9,"key":"x","payload":{}}`:          "not a long",
		`{"topic":"sales","time":9,"payload":{"id":1,"amount":"1"}}`: `"amount"`,
	} {
		out, err := simulateHere(t, app, `{"topic":"notes","time":5,"payload":1}`+"\n"+line)
		if text := fmt.Sprint(err); out != "" || !strings.Contains(text, "in.jsonl: line 2") || !strings.Contains(text, cause) {
			t.Errorf("%s: got %v, want %s", line, err, cause)
		}
	}
}
