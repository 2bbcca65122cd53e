package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/internal/testbed"
)

const plantSiddhi = `@App:name('plant')
define stream Made (line int, symbol string, amount long);

partition with (line of Made) begin
  @info(name='recent')
  from Made#window.length(2) select line, sum(amount) as total insert into Totals;
end;
`

const made = "line,symbol,amount\n7,soap,1\n7,salt,2\n10,soap,9007199254740993\n7,soap,4\n"

func startPlant(t *testing.T) session {
	s := session{testbed.Start(t, "run", testbed.WriteFile(t, "plant.siddhi", plantSiddhi)), t}
	s.Must(made, "append", "plant", "Made")
	s.Must("", "wait", "plant")
	return s
}

func TestFind(t *testing.T) {
	const (
		salt  = `{"key":7,"time":_,"payload":{"line":7,"symbol":"salt","amount":2}}`
		soap  = `{"key":7,"time":_,"payload":{"line":7,"symbol":"soap","amount":4}}`
		other = `{"key":10,"time":_,"payload":{"line":10,"symbol":"soap","amount":9007199254740993}}`
	)
	s := startPlant(t)
	s.Kill()
	s.Restart()
	s.prints("", "find plant recent", salt, soap, other)
	s.prints("", "find plant queries.recent 10", other)
	s.prints("", "find plant recent --filter symbol=='soap'", soap, other)
	s.prints("", "find plant recent --limit 1", salt)
	s.prints("", "find plant recent 8")
	s.fails("", "find plant recent seven", `"seven"`)
	s.fails("", "find plant latest", `no query "latest"; it has queries.recent`)
	s.fails("", "find plant recent --filter weight>1", `line 1, column 1: there is no field "weight"`)

	for parameters, want := range map[string]string{
		"key=7&filter=" + url.QueryEscape("amount > 2"): "200 " + soap,
		"limit=2":       "200 " + salt + "\n" + soap,
		"key=8":         "200",
		"filter=amount": `400 {"error":"the filter: line 1, column 1: amount is a long, but a condition is needed here","class":"invalid"}`,
	} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+s.HTTPAddr+"/v1/apps/plant/queries/recent/events?"+parameters, nil)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		body, err := io.ReadAll(response.Body)
		response.Body.Close()
		got := strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", varying.ReplaceAllString(string(body), `"$1":_`)))
		if err != nil || got != want {
			t.Errorf("%s gave %s, %v", parameters, got, err)
		}
	}
}

func TestAQuerysTableShowsOnlyItsKeys(t *testing.T) {
	s := startPlant(t)
	s.fails("", "get plant queries.recent 7", "holds the windows of a query", "grainmill find plant queries.recent")
	s.fails("", "get plant queries.recent 7 --map m", "holds the windows of a query")
	s.prints("", "scan plant queries.recent", `{"key":7,"value":null}`, `{"key":10,"value":null}`)
	for change, err := range testbed.Dial(t, s.Addr).Table("plant", "queries.recent").Watch(testbed.Context(t)) {
		if err != nil || change.Key != "7" || change.Value.Exists() {
			t.Errorf("a watch begins with %+v, %v", change, err)
		}
		break
	}
}

func TestChangingAQueryNeedsConsent(t *testing.T) {
	s := startPlant(t)
	held := func() int { return len(strings.Fields(s.Must("", "find", "plant", "recent"))) }

	imported := testbed.WriteFile(t, "app.yaml", s.Must("", "import", testbed.WriteFile(t, "plant.siddhi", plantSiddhi)))
	s.Must("", "check", imported)
	if s.Must("", "deploy", imported, "--token-file", s.TokenFile()); held() != 3 {
		t.Errorf("the imported app has %d events of the window", held())
	}

	changed := testbed.WriteFile(t, "plant.siddhi", strings.Replace(plantSiddhi, "length(2)", "length(3)", 1))
	refusal := s.Run("", "deploy", changed, "--token-file", s.TokenFile())
	if wantFailure(t, refusal, "length(2)", "length(3)", "would be discarded", "--drop queries.recent"); held() != 3 {
		t.Errorf("a refused deploy has left %d events", held())
	}
	if s.Must("", "deploy", changed, "--token-file", s.TokenFile(), "--drop", "queries.recent"); held() != 0 {
		t.Errorf("the new query starts with %d events", held())
	}
	s.Must(made, "append", "plant", "Made")
	if s.Must("", "wait", "plant"); held() != 4 {
		t.Errorf("the new query holds %d events", held())
	}

	wrong := testbed.WriteFile(t, "plant.siddhi", strings.Replace(plantSiddhi, "sum(amount)", "sum(symbol)", 1))
	for _, command := range []string{"check", "import"} {
		wantFailure(t, s.Run("", command, wrong), "plant.siddhi:6:43: sum takes a number, not a string")
	}
}

const sensorsApp = `app_name: sensors
topics:
  - topic_name: readings
    key_name: sensor
    schema: sensor string, taken string, celsius double
    time_field: taken
    max_lateness: 15m
    idle_timeout: 2s
tables:
  - table_name: averages
    action_handlers:
      - type: window
        actions:
          - action_name: hourly
            partition_by: sensor
            query: from readings#window.timeBatch(1 hour, 0) select sensor, avg(celsius) as mean, count() as n insert into hours
`

func TestBackfillOfAMonth(t *testing.T) {
	type hour struct {
		sensor string
		start  time.Time
	}
	random, first := rand.New(rand.NewPCG(4, 0)), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	sums, counts := map[hour]float64{}, map[hour]int{}
	csv := []byte("sensor,taken,celsius\n")
	for at := first; at.Month() == first.Month(); at = at.Add(10 * time.Minute) {
		for _, sensor := range []string{"attic", "cellar"} {
			taken, celsius := at.Add(-time.Duration(random.IntN(15*60))*time.Second), float64(random.IntN(160))/4
			h := hour{sensor, taken.Truncate(time.Hour)}
			sums[h], counts[h] = sums[h]+celsius, counts[h]+1
			csv = fmt.Appendf(csv, "%s,%s,%g\n", sensor, taken.Format(time.DateTime), celsius)
		}
	}
	csv = append(csv, "attic,2026-03-15 12:00:00,99\n"...)

	s := session{testbed.Start(t, "run", testbed.WriteFile(t, "app.yaml", sensorsApp)), t}
	s.Must("", "append", "sensors", "readings", testbed.WriteFile(t, "march.csv", string(csv)))
	s.Kill()
	s.Restart()
	for line := range strings.Lines(s.Must("", "read", "sensors", "hours", "--follow", "--limit", fmt.Sprint(len(counts)))) {
		var row struct {
			Time    int64
			Payload struct {
				Sensor string
				Mean   float64
				N      int
			}
		}
		err := json.Unmarshal([]byte(line), &row)
		h := hour{row.Payload.Sensor, time.UnixMilli(row.Time).UTC().Truncate(time.Hour)}
		if err != nil || row.Payload.N != counts[h] || row.Payload.Mean != sums[h]/float64(counts[h]) {
			t.Fatalf("got %s (%v), want %d readings that add up to %g", line, err, counts[h], sums[h])
		}
		delete(counts, h)
	}
	if len(counts) > 0 {
		t.Errorf("%d hours are missing", len(counts))
	}
	if dead := s.Must("", "dead", "list", "sensors"); strings.Contains(dead, "\n") || !strings.Contains(dead, "too late: its time is 2026-03-15T12:00:00Z") {
		t.Errorf("the dead letters are %s", dead)
	}
}
