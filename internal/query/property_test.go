package query_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/query"
)

// drawWindow gives each window's arguments, and the model that goes with them, for a count and a span.
var drawWindow = map[string]func(n int, span int64) (args string, setUp func(*model)){
	"length": func(n int, _ int64) (string, func(*model)) {
		return fmt.Sprint(n), func(m *model) { m.sliding(n, 0, false) }
	},
	"time": func(_ int, t int64) (string, func(*model)) {
		return fmt.Sprint(t), func(m *model) { m.sliding(0, t, false) }
	},
	"timeLength": func(n int, t int64) (string, func(*model)) {
		return fmt.Sprint(t, ",", n), func(m *model) { m.sliding(n, t, false) }
	},
	"externalTime": func(_ int, t int64) (string, func(*model)) {
		return fmt.Sprint("et,", t), func(m *model) { m.externalTime(t) }
	},
	"delay": func(_ int, t int64) (string, func(*model)) { return fmt.Sprint(t), func(m *model) { m.delay(t) } },
	"session": func(n int, t int64) (string, func(*model)) {
		return fmt.Sprint(t, strings.Repeat(",key", n%2)), func(m *model) { m.session(t, n%2 == 1) }
	},
	"sort": func(n int, _ int64) (string, func(*model)) {
		return fmt.Sprint(n, ",key,v,'desc'"), func(m *model) { m.sort(n) }
	},
	"batch": func(int, int64) (string, func(*model)) {
		return "", func(m *model) { m.batch(1, 0, nil, false, false) }
	},
	"lengthBatch": func(n int, t int64) (string, func(*model)) {
		return fmt.Sprint(n, ",", t%2 == 0), func(m *model) { m.batch(n, 0, nil, t%2 == 0, false) }
	},
	"timeBatch": func(n int, t int64) (string, func(*model)) {
		args, start := gridArgs(n, t)
		return fmt.Sprint(args, ",", t%2 == 0), func(m *model) { m.batch(0, t, start, t%2 == 0, false) }
	},
	"cron": func(int, int64) (string, func(*model)) {
		return "'* * * * * ?'", func(m *model) { m.batch(0, 1000, new(int64), false, false) }
	},
	"externalTimeBatch": func(n int, t int64) (string, func(*model)) {
		args, start := gridArgs(n, t)
		timeout := int64(n % 2 * n)
		if timeout > 0 {
			args += fmt.Sprint(",", timeout)
		}
		return "et," + args, func(m *model) { m.externalBatch(t, start, timeout) }
	},
	"frequent": func(n int, _ int64) (string, func(*model)) {
		return fmt.Sprint(n, ",key"), func(m *model) { m.frequent(n) }
	},
	"lossyFrequent": func(n int, _ int64) (string, func(*model)) {
		bound := 1 / float64(n+3)
		return fmt.Sprint("0.35,", bound, ",key"), func(m *model) { m.lossy(0.35, bound) }
	},
	"unique:length": func(n int, _ int64) (string, func(*model)) {
		return fmt.Sprint("key,", n), func(m *model) { m.sliding(n, 0, true) }
	},
	"unique:time": func(_ int, t int64) (string, func(*model)) {
		return fmt.Sprint("key,", t), func(m *model) { m.sliding(0, t, true) }
	},
	"unique:ever":  func(int, int64) (string, func(*model)) { return "key", func(m *model) { m.sliding(0, 0, true) } },
	"unique:first": func(int, int64) (string, func(*model)) { return "key", func(m *model) { m.firsts(0) } },
	"unique:deduplicate": func(_ int, t int64) (string, func(*model)) {
		return fmt.Sprint("key,", t), func(m *model) { m.firsts(t) }
	},
	"unique:lengthBatch": func(n int, _ int64) (string, func(*model)) {
		return fmt.Sprint("key,", n), func(m *model) { m.batch(n, 0, nil, false, true) }
	},
	"unique:timeBatch": func(n int, t int64) (string, func(*model)) {
		args, start := gridArgs(n, t)
		return "key," + args, func(m *model) { m.batch(0, t, start, false, true) }
	},
}

func gridArgs(n int, span int64) (string, *int64) {
	if n%4 == 0 {
		return fmt.Sprint(span), nil
	}
	start := int64(n * 500)
	return fmt.Sprint(span, ",", start), &start
}

// shape is the part of a query that comes after its window.
type shape struct {
	aggregates, grouped, filtered, having bool
	emit                                  string
}

func (s shape) text(window, into string) string {
	pick := func(on bool, text string) string { return map[bool]string{true: text}[on] }
	return "from in" + pick(s.filtered, "[v != 2]") + "#window." + window + " select id" +
		pick(s.aggregates, ", count() as n, sum(v) as sum, avg(v) as avg, min(v) as min, max(v) as max, distinctCount(v) as kinds, maxForever(v) as record") +
		pick(s.grouped, " group by g") + pick(s.having, " having id % 5 != 0") + " insert " + s.emit + " events into " + into
}

// expectation turns one partition's signals into rows, computing every aggregate from scratch.
type expectation struct {
	shape
	model
	key     string
	inside  []event
	records map[string]int64
	rows    []row
}

func (x *expectation) groupOf(e event) string { return map[bool]string{true: e.group}[x.grouped] }

func (x *expectation) step(run func()) {
	x.signals = nil
	run()
	var groups []string
	var rows []row
	for _, s := range x.signals {
		x.apply(s)
		expired := s.kind != 'C'
		if s.kind == 'F' || s.kind == 'R' || x.emit != "all" && expired != (x.emit == "expired") {
			continue
		}
		r := row{At: x.now, Time: s.time, Key: x.key, Expired: expired, Payload: x.payload(s.event)}
		if x.having && s.id%5 == 0 {
			r.Payload = ""
		}
		if i := slices.Index(groups, x.groupOf(s.event)); i >= 0 && (x.aggregates || x.grouped) {
			rows[i] = r
		} else {
			groups, rows = append(groups, x.groupOf(s.event)), append(rows, r)
		}
	}
	x.rows = append(x.rows, slices.DeleteFunc(rows, func(r row) bool { return r.Payload == "" })...)
}

func (x *expectation) apply(s signal) {
	switch s.kind {
	case 'C':
		x.inside = append(x.inside, s.event)
		if record, ok := x.records[x.groupOf(s.event)]; s.v != nil && (!ok || *s.v > record) {
			x.records[x.groupOf(s.event)] = *s.v
		}
	case 'X', 'F':
		x.inside = slices.DeleteFunc(x.inside, func(e event) bool { return e.id == s.id })
	case 'R':
		x.inside = nil
	}
}

func (x *expectation) payload(of event) string {
	if !x.aggregates {
		return fmt.Sprintf(`{"id":%d}`, of.id)
	}
	var values []int64
	n, total, kinds := 0, int64(0), map[string]bool{}
	for _, e := range x.inside {
		if x.groupOf(e) == x.groupOf(of) {
			if n, kinds[asJSON(e.v)] = n+1, true; e.v != nil {
				values, total = append(values, *e.v), total+*e.v
			}
		}
	}
	figures, record := `"sum":null,"avg":null,"min":null,"max":null`, "null"
	if len(values) > 0 {
		figures = fmt.Sprintf(`"sum":%d,"avg":%v,"min":%d,"max":%d`, total, float64(total)/float64(len(values)), slices.Min(values), slices.Max(values))
	}
	if v, ok := x.records[x.groupOf(of)]; ok {
		record = fmt.Sprint(v)
	}
	return fmt.Sprintf(`{"id":%d,"n":%d,%s,"kinds":%d,"record":%s}`, of.id, n, figures, len(kinds), record)
}

func asJSON[T any](v T) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func (x *expectation) advance(to int64) {
	for x.tick != nil && x.now < to {
		x.now++
		x.step(x.tick)
	}
	x.now = to
}

func (x *expectation) take(e event) {
	if x.advance(e.at); !x.filtered || e.v == nil || *e.v != 2 {
		x.step(func() { x.arrive(e) })
	}
}

// trial is one query of a drawn app, with what each partition should give.
type trial struct {
	name, text string
	partitions map[string]*expectation
}

var partitions = []string{"a", "b"}

// drawTrials draws a query for every window.
func drawTrials(random *rand.Rand) (trials []trial, app string) {
	var queries []string
	for i, name := range slices.Sorted(maps.Keys(drawWindow)) {
		args, setUp := drawWindow[name](1+random.IntN([]int{4, 4, 24}[random.IntN(3)]), 1+random.Int64N(40))
		s := shape{random.IntN(4) > 0, random.IntN(2) > 0, random.IntN(4) == 0, random.IntN(4) == 0, []string{"current", "expired", "all"}[random.IntN(3)]}
		tr := trial{name: fmt.Sprint("q", i), partitions: map[string]*expectation{}}
		tr.text = s.text(name+"("+args+")", tr.name)
		for _, key := range partitions {
			x := &expectation{shape: s, key: key, records: map[string]int64{}}
			setUp(&x.model)
			x.now, tr.partitions[key] = firstTime, x
		}
		trials, queries = append(trials, tr), append(queries, action(tr.name, "p", tr.text))
	}
	return trials, strings.Join(queries, "")
}

const firstTime = 1800

type drawnEvent struct {
	event
	partition string
}

func (e drawnEvent) payload() string {
	return fmt.Sprintf(`{"p":%q,"id":%d,"key":%q,"g":%q,"v":%s,"et":%d,"t":%d}`, e.partition, e.id, e.key, e.group, asJSON(e.v), e.et, e.at)
}

// drawEvents draws bursts and pauses, with few enough keys and values for many to repeat.
func drawEvents(random *rand.Rand, count int) (events []drawnEvent) {
	at, et, keys := int64(firstTime), int64(100), 2+random.IntN(8)
	for id := range int64(count) {
		pause := func() int64 { return int64(math.Pow(random.Float64(), 12) * 60) }
		at, et = at+pause(), et+pause()
		e := event{at: at, id: id, et: et, key: fmt.Sprint(random.IntN(keys)), group: fmt.Sprint(random.IntN(3))}
		if random.IntN(8) > 0 {
			e.v = new(random.Int64N(7) - 2)
		}
		events = append(events, drawnEvent{e, partitions[random.IntN(2)]})
	}
	return events
}

func (tr trial) compare(t *testing.T, b *bed, normal func(row) row) {
	t.Helper()
	got := b.rows(tr.name)
	for key, x := range tr.partitions {
		mine := slices.DeleteFunc(slices.Clone(got), func(r row) bool { return r.Key != key })
		for i := range max(len(mine), len(x.rows)) {
			if i >= len(mine) || i >= len(x.rows) || normal(mine[i]) != normal(x.rows[i]) {
				t.Fatalf("%s\nrow %d of %s:\n got %+v\nwant %+v", tr.text, i, key, mine[i:min(i+2, len(mine))], x.rows[i:min(i+2, len(x.rows))])
			}
		}
	}
}

func (tr trial) compareContents(t *testing.T, b *bed, key string) {
	t.Helper()
	var got, want []int64
	all, err := b.find(engine.Search{Query: tr.name, Key: &key})
	check(t, err)
	for _, found := range all {
		var e struct{ ID int64 }
		check(t, found.Payload.Decode(&e))
		got = append(got, e.ID)
	}
	for _, e := range tr.partitions[key].held {
		want = append(want, e.id)
	}
	slices.Sort(got)
	if slices.Sort(want); !slices.Equal(got, want) {
		t.Fatalf("%s\nholds %v in %s, want %v", tr.text, got, key, want)
	}
}

// eachSeed runs a test with whole steps, and with steps that pause at nearly every signal.
func eachSeed(t *testing.T, seeds uint64, test func(*testing.T, *rand.Rand)) {
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			defer query.SetTurnShare(query.SetTurnShare([]int{8 << 20, 1, 1500}[seed%3]))
			test(t, rand.New(rand.NewPCG(seed, 1)))
		})
	}
}

func TestWindowsMatchTheModelThroughCrashes(t *testing.T) {
	eachSeed(t, 24, func(t *testing.T, random *rand.Rand) {
		trials, queries := drawTrials(random)
		b := startDrawn(t, random, appWith("schema: '"+modelSchema+"'", queries))
		events := drawEvents(random, 120)
		advance := func(to int64) {
			b.advance(to)
			for _, tr := range trials {
				for _, x := range tr.partitions {
					x.advance(to)
				}
			}
		}
		crashAt, lookAt := random.IntN(len(events)), random.IntN(len(events))
		for i, e := range events {
			if advance(e.at); i == lookAt {
				for _, tr := range trials {
					tr.compareContents(t, b, e.partition)
				}
			}
			if b.append("in", e.payload()); i == crashAt {
				b.crash()
			}
			for _, tr := range trials {
				tr.partitions[e.partition].take(e.event)
			}
		}
		advance(events[len(events)-1].at + 2500)
		for _, tr := range trials {
			tr.compare(t, b, func(r row) row { return r })
		}
	})
}

// A backfill, out of order within the lateness, gives the rows of a live run.
func TestEventTimeMatchesTheModel(t *testing.T) {
	const lateness = 25
	eachSeed(t, 15, func(t *testing.T, random *rand.Rand) {
		trials, queries := drawTrials(random)
		b := startDrawn(t, random, appWith(fmt.Sprintf("schema: '%s, t long', time_field: t, max_lateness: %dms, idle_timeout: 5s", modelSchema, lateness), queries))
		events := drawEvents(random, 120)
		delays := map[int64]int64{}
		for _, e := range events {
			delays[e.at] = e.at + random.Int64N(lateness+1)
		}
		shuffled := slices.Clone(events)
		slices.SortStableFunc(shuffled, func(a, b drawnEvent) int { return cmp.Compare(delays[a.at], delays[b.at]) })
		crashAt := random.IntN(len(events))
		for i, e := range shuffled {
			b.advance(1e6 + int64(i/30))
			if b.append("in", e.payload()); i == crashAt {
				b.crash()
			}
		}
		b.advance(2e6)
		for _, tr := range trials {
			if !strings.Contains(strings.ToLower(tr.text), "time") && !slices.ContainsFunc([]string{"delay", "session", "cron", "dedup"}, func(s string) bool { return strings.Contains(tr.text, s) }) {
				continue // it takes events as they come
			}
			for _, e := range events {
				tr.partitions[e.partition].take(e.event)
			}
			for _, x := range tr.partitions {
				x.advance(events[len(events)-1].at + 2500)
			}
			tr.compare(t, b, func(r row) row { r.At, r.Headers = 0, ""; return r })
		}
		if dead := b.dead(); len(dead) > 0 {
			t.Errorf("dead letters: %v", dead)
		}
	})
}
