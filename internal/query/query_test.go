package query_test

import (
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const keyAndValue = "schema: 'k string, v double'"

func kv(k string, v float64) string { return fmt.Sprintf(`{"k":%q,"v":%v}`, k, v) }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Fatalf("got %v, want %s", err, part)
		}
	}
}

func TestSumDoesNotDrift(t *testing.T) {
	b := start(t, appWith(keyAndValue, action("q", "none", "from in#window.length(2) select sum(v) as s insert into out")))
	b.append("in", kv("a", 1e17), kv("a", 1), kv("a", 1))
	b.want("out", `{"s":100000000000000000}`, `{"s":100000000000000000}`, `{"s":2}`)
}

func TestEveryTypePassesThroughAWindow(t *testing.T) {
	b := start(t, appWith("schema: 's string, i int, l long, f float, d double, b bool, o object'", action("q", "none", "from in#window.lengthBatch(4) insert into out")))
	events := []string{
		`{"s":"","i":-2147483648,"l":-9223372036854775808,"f":0.1,"d":-1e+300,"b":true,"o":{"a":[1]}}`,
		`{"s":"` + strings.Repeat("é", 300) + `","i":0,"l":9223372036854775807,"f":3,"d":0.1,"b":false,"o":"text"}`,
		`{"s":"null","i":1,"l":1,"f":1,"d":1,"b":null,"o":18446744073709551616}`,
		`{"s":null,"i":null,"l":null,"f":null,"d":null,"b":null,"o":null}`,
	}
	b.append("in", events...)
	b.want("out", events...)
}

func TestHavingSeesOnlyTheWholeBatch(t *testing.T) {
	b := start(t, appWith(keyAndValue, action("q", "k", "from in#window.lengthBatch(2) select avg(v) as a having a > 100 or count() > 2 insert into out")))
	b.append("in", kv("a", 150), kv("a", 10), kv("a", 150), kv("a", 60))
	b.want("out", `{"a":105}`)
}

func TestFilterAfterTheWindow(t *testing.T) {
	b := start(t, appWith(keyAndValue, action("q", "k", "from in#window.length(2)[v > 0] select sum(v) / count() as mean, max(eventTimestamp()) as last insert into out")))
	for i, v := range []float64{4, -1, 6, 2} {
		b.advance(int64(i + 1))
		b.append("in", kv("a", v))
	}
	b.want("out", `{"mean":4,"last":1}`, `{"mean":6,"last":3}`, `{"mean":4,"last":4}`)
}

func TestSchemaAndPartitionKey(t *testing.T) {
	b := start(t, appWith("schema: 'k string, n long'", action("q", "k", "from in select n + 1 as n insert into out")))
	_, err := b.Append(t.Context(), b.App.Name, "in", "", wire.AppendEvent(nil, &wire.Event{Payload: value.FromValidJSON(`{"k":"a","n":"1"}`)}))
	wantError(t, err, `field "n": "1" is not a long`)
	b.append("in", `{"k":"a","n":9223372036854775806}`, `{"k":null,"n":1}`)
	b.want("out", `{"n":9223372036854775807}`)
	if dead := b.dead(); len(dead) != 1 || !strings.Contains(dead[0], `field "k"`) {
		t.Errorf("dead letters: %q", dead)
	}
}

func TestRowsKeepTimeAndHeadersDownAChain(t *testing.T) {
	b := start(t, appWith(keyAndValue,
		action("first", "k", "from in#window.delay(100) insert into mid")+
			action("second", "none", "from mid#window.timeBatch(50, 0) select k, count() as n insert into out")))
	for i, k := range []string{"a", "b", "a"} {
		b.advance(int64(1010 + 30*i))
		b.appendEvent("in", wire.Event{Payload: value.FromValidJSON(kv(k, 0)), Headers: wire.MakeHeaders(map[string]string{"id": fmt.Sprint(i)})})
	}
	b.advance(9000)
	got := ""
	for _, r := range b.rows("out") {
		got += fmt.Sprintln(r.At, r.Time, r.Payload, r.Headers.Map())
	}
	if want := "1150 1140 {\"k\":\"b\",\"n\":2} map[id:1]\n1200 1170 {\"k\":\"a\",\"n\":1} map[id:2]\n"; got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestCronCountsWeekdaysAsQuartz(t *testing.T) {
	b := start(t, appWith(keyAndValue, action("q", "none", "from in#window.cron('0 30 9 ? * 2-3') insert into out")))
	saturday := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	b.advance(saturday.UnixMilli())
	b.append("in", kv("a", 1))
	b.advance(saturday.AddDate(0, 0, 7).UnixMilli())
	if rows, monday := b.rows("out"), time.Date(2027, 1, 4, 9, 30, 0, 0, time.UTC); len(rows) != 1 || rows[0].At != monday.UnixMilli() {
		t.Errorf("got %+v", rows)
	}
}

func TestQuietPartitionsLeaveNothing(t *testing.T) {
	for _, window := range []string{
		"time(100)", "timeLength(100, 5)", "timeBatch(100, 0)", "timeBatch(100, 0, true)", "session(100)", "session(100, v)",
		"unique:time(v, 100)", "unique:timeBatch(v, 100, 0)", "cron('* * * * * ?')",
	} {
		b := start(t, appWith(keyAndValue,
			action("a", "k", "from in#window."+window+" select min(v) as least, distinctCount(v) as kinds insert into x")+
				action("b", "k", "from in#window."+window+" select sum(v) as total group by v insert all events into y")))
		for i := range 200 {
			b.append("in", kv(fmt.Sprint(i%3), float64(i)))
		}
		b.advance(3000)
		if next := b.settle().NextTimer; next != math.MaxInt64 {
			t.Errorf("%s has a timer at %d", window, next)
		}
		for _, table := range []string{"t.a", "t.b"} {
			if page, err := b.Scan(t.Context(), b.App.Name, table, engine.Range{}, 0); err != nil || len(page.Entries) > 0 {
				t.Errorf("%s leaves %v, %v in %s", window, page.Entries, err, table)
			}
		}
	}
}

func TestOneEventKeysGoQuiet(t *testing.T) {
	const keys = 5000
	for window, bytesLeft := range map[string]int{"session(1 sec)": 0, "time(1 sec)": 0, "timeBatch(1 sec)": 24} { // the last keeps its grid
		b := start(t, appWith(keyAndValue, action("q", "k", "from in#window."+window+" select sum(v) as total insert into out")))
		b.advance(1_800_000_000_000)
		for i := range keys {
			b.append("in", kv(fmt.Sprint(i), 1))
		}
		b.advance(b.Now() + 2000)
		if rows, next := len(b.rows("out")), b.settle().NextTimer; rows != keys || next != math.MaxInt64 {
			t.Errorf("%s gives %d rows, and has a timer at %d", window, rows, next)
		}
		page, err := b.Scan(t.Context(), b.App.Name, "t.q", engine.Range{}, keys)
		check(t, err)
		for _, e := range page.Entries {
			if size := len(value.Raw(e.Value)); bytesLeft == 0 || size > bytesLeft {
				t.Fatalf("%s leaves %d bytes for key %s", window, size, e.Key)
			}
		}
	}
}

// The rows of this batch are more than one turn may publish.
func TestFlushPastTheLimitOfATurn(t *testing.T) {
	const events = 1100
	b := start(t, appWith(keyAndValue, action("q", "none", fmt.Sprintf("from in#window.lengthBatch(%d) select k as a, k as b, k as c, k as d, v insert into out", events))))
	text := strings.Repeat("x", 16<<10)
	for i := range events {
		b.append("in", kv(text, float64(i)))
	}
	found, err := b.find(engine.Search{Query: "q"})
	if check(t, err); len(found) != 0 {
		t.Errorf("%d events are still in the window", len(found))
	}
	rows := b.rows("out")
	for i, r := range rows {
		if !strings.HasSuffix(r.Payload, fmt.Sprintf(`"v":%d}`, i)) {
			t.Fatalf("row %d is out of order", i)
		}
	}
	if len(rows) != events {
		t.Errorf("got %d rows", len(rows))
	}
}

func TestFind(t *testing.T) {
	b := start(t, appWith("schema: 'k long, v double, text string'",
		action("q", "k", "from in#window.length(1000) select count() as n insert into out")+action("plain", "k", "from in insert into copy")))
	for i := range 900 { // partition 0 has more than a page
		b.append("in", fmt.Sprintf(`{"k":%d,"v":%d,"text":%q}`, i%3*i, i, strings.Repeat("x", 20<<10*(1-min(i%3, 1)))))
	}
	for _, c := range []struct {
		search engine.Search
		count  int
		last   float64
	}{
		{engine.Search{Query: "q"}, 900, 899},
		{engine.Search{Query: "t.q", Key: new("0")}, 300, 897},
		{engine.Search{Query: "q", Key: new("0"), Filter: "v >= 30 and in.v < 60"}, 10, 57},
		{engine.Search{Query: "q", Filter: "text == ''", Limit: 2}, 2, 2},
		{engine.Search{Query: "q", Key: new("-1")}, 0, 0},
	} {
		found, err := b.find(c.search)
		check(t, err)
		if len(found) != c.count || c.count > 0 && value.Field(found[c.count-1].Payload, "v").Float() != c.last {
			t.Errorf("%+v finds %d events", c.search, len(found))
		}
	}
	for want, s := range map[string]engine.Search{
		`line 1, column 1: there is no field "w"`: {Query: "q", Filter: "w > 1"},
		"query t.plain has no window":             {Query: "plain"},
		"it has t.q, t.plain":                     {Query: "t"},
	} {
		_, err := b.find(s)
		wantError(t, err, want)
	}
	wantError(t, b.Write(t.Context(), b.App.Name, "t.q", "", []engine.Write{{Key: "0"}}), "holds the windows of a query")
}

func TestRedeploy(t *testing.T) {
	const text = "from in#window.time(1 min) select sum(v) as s insert into out"
	version := func(partitionBy, text, others string) string {
		return appWith(keyAndValue, others+action("q", partitionBy, text))
	}
	b := start(t, version("k", text, ""))
	b.append("in", kv("a", 1))
	b.settle()

	neighbour := "    - {action_name: copy, start: now, query: 'from in insert into copy'}\n"
	check(t, b.deploy("app.yaml", version("k", "FROM in #window.time(60 sec) -- the same\n SELECT sum( v ) AS s INSERT CURRENT EVENTS INTO out;", neighbour)))
	b.append("in", kv("a", 2))
	b.settle()

	changed := version("k", strings.Replace(text, "1 min", "2 min", 1), strings.Replace(neighbour, "from in", "from in[v > 0]", 1))
	wantError(t, b.deploy("app.yaml", changed), "query t.q has changed", "time(120000L)", "would be discarded", "--drop t.q")
	wantError(t, b.deploy("app.yaml", version("none", text, neighbour)), "query t.q has changed")
	b.append("in", kv("a", 4))
	b.settle()

	check(t, b.deploy("app.yaml", changed, "q"))
	b.append("in", kv("a", 8))
	b.want("out", `{"s":1}`, `{"s":3}`, `{"s":7}`, `{"s":8}`)
}
