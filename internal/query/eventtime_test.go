package query_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const (
	minute = 60_000
	hour   = 60 * minute
	day    = 24 * hour

	lastYear = 1_767_225_600_000
	today    = lastYear + 365*day

	readings = "schema: 'k string, t long, v long'"
)

type reading struct {
	sensor int
	t, v   int64
}

func (r reading) payload() string {
	return fmt.Sprintf(`{"k":"s%d","t":%d,"v":%d}`, r.sensor, r.t, r.v)
}

func TestLateEventsAndIdleFlush(t *testing.T) {
	b := start(t, appWith(readings+", time_field: t, max_lateness: 10ms, idle_timeout: 1s",
		action("q", "k", "from in#window.timeBatch(100, 0) select sum(v) as s insert into out")))
	b.advance(today)
	for _, r := range []reading{{0, 50, 1}, {0, 105, 2}, {0, 95, 4}, {0, 94, 8}, {1, 10, 16}, {0, 110, 32}} {
		b.append("in", r.payload())
	}
	b.advance(today + 999)
	b.want("out", `{"s":5}`)
	b.advance(today + 1000)
	b.append("in", reading{0, 199, 64}.payload())
	if b.want("out", `{"s":5}`, `{"s":34}`, `{"s":16}`); b.settle().NextTimer != math.MaxInt64 {
		t.Error("a flushed partition has a timer")
	}
	if dead := b.dead(); len(dead) != 2 || !strings.Contains(dead[0], "too late: its time is 1970-01-01T00:00:00.094Z") {
		t.Errorf("dead letters: %q", dead)
	}
}

// A pause must not empty a sliding window whose expiries nobody sees.
func TestIdleKeepsWhatHasNoRowToGive(t *testing.T) {
	b := start(t, appWith("schema: 'k string, t string, v long', time_field: t, idle_timeout: 1s",
		action("q", "k", "from in#window.time(1 day) select sum(v) as s insert into out")))
	for i, when := range []string{"2026-03-01 08:00:00", "2026-03-01T20:00:00Z", "2026-03-02T09:00:00+01:00"} {
		b.advance(today + int64(i)*minute)
		b.append("in", fmt.Sprintf(`{"k":"a","t":%q,"v":%d}`, when, 1<<i))
	}
	b.want("out", `{"s":1}`, `{"s":3}`, `{"s":6}`)
}

// chain has windows that keep their partitions, windows that merge them, and queries with none between.
var chain = action("hourly", "k", "from in#window.timeBatch(1 hour, 0) select k, sum(v) as v insert into hourly") +
	action("daily", "k", "from hourly#window.timeBatch(1 day, 0) select k, sum(v) as v, count() as n insert into daily") +
	action("large", "k", "from hourly[v > 3] insert into large") +
	action("fleet", "none", "from large#window.timeBatch(6 hours, 1800000) select sum(v) as v, count() as n insert into fleet") +
	action("odd", "k", "from in[v % 2 == 1] insert into odd") +
	action("byValue", "v", "from odd#window.session(3 hours) select count() as n insert all events into sessions")

// runChain appends each reading at its log time, and returns the rows that the chain gives.
func runChain(t *testing.T, topic string, all []reading, logTime func(i int) int64, wait int64) (rows []string) {
	b := start(t, appWith(readings+topic, chain))
	for i, r := range all {
		b.advance(logTime(i))
		if b.append("in", r.payload()); i == len(all)/2 {
			b.crash()
		}
	}
	b.advance(b.Now() + wait)
	for _, name := range []string{"hourly", "daily", "fleet", "sessions"} {
		for _, r := range b.rows(name) {
			if name == "fleet" { // rows of one instant may merge in any order, so any of them may be its last
				r.Time = 0
			}
			rows = append(rows, fmt.Sprintln(name, r.Key, r.Time, r.Expired, r.Payload))
		}
	}
	if dead := b.dead(); len(dead) > 0 {
		t.Fatalf("%d dead letters: %s", len(dead), dead[0])
	}
	slices.Sort(rows)
	return rows
}

func TestChainsGiveTheRowsOfALiveRun(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var all []reading
	for sensor := range 4 {
		for at := int64(lastYear); at < lastYear+int64(3+sensor)*day; at += 1 + random.Int64N(20*minute) {
			all = append(all, reading{sensor, at, random.Int64N(4)})
		}
	}
	bySensor := slices.Clone(all)
	slices.SortFunc(all, func(a, b reading) int { return cmp.Compare(a.t, b.t) })
	live := func(i int) int64 { return all[i].t }
	want := runChain(t, "", all, live, 3*day)

	const eventTime = ", time_field: t, max_lateness: 1m"
	for name, run := range map[string]func(*testing.T) []string{
		"a backfill in one append": func(t *testing.T) []string {
			return runChain(t, eventTime+", idle_timeout: 2s", bySensor, func(int) int64 { return today }, 10_000)
		},
		"a backfill that outlasts the idle timeout": func(t *testing.T) []string {
			return runChain(t, eventTime+", idle_timeout: 4s", all, func(i int) int64 { return today + int64(i/20*100) }, 20_000)
		},
		"a backfill with no idle timeout": func(t *testing.T) []string {
			return runChain(t, eventTime, all, func(i int) int64 { return today + int64(i/100) }, 5*minute)
		},
		"live sensors": func(t *testing.T) []string {
			return runChain(t, eventTime+", idle_timeout: 3h", all, live, 3*day)
		},
		"live sensors with no idle timeout": func(t *testing.T) []string { return runChain(t, eventTime, all, live, 3*day) },
	} {
		t.Run(name, func(t *testing.T) {
			got := run(t)
			for i := range max(len(got), len(want)) {
				if i >= min(len(got), len(want)) || got[i] != want[i] {
					t.Fatalf("from row %d:\n got %q\nwant %q", i, got[i:min(i+3, len(got))], want[i:min(i+3, len(want))])
				}
			}
		})
	}
}
