package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/limit"
)

// A query takes many events of a backlog in one turn, which must not show when one of them fails.
func TestBadEventInABacklogFailsAlone(t *testing.T) {
	const events, columns = 600, " select id, g, count() as n, sum(v) as sum, max(v) as max group by g insert all events into out"
	for _, c := range []struct{ name, topic, window, badTime string }{
		{"no time", "", "externalTime(et, 150)", "null"},
		{"too late", ", time_field: et, max_lateness: 5ms", "time(150)", "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 0))
			var payloads []string
			for id, at := 0, 1000; id < events; id, at = id+1, at+random.IntN(8) {
				time := fmt.Sprint(at)
				if id == events/2 {
					time = c.badTime
				}
				payloads = append(payloads, fmt.Sprintf(`{"id":%d,"g":"%d","v":%d,"et":%s}`, id, random.IntN(3), random.IntN(100), time))
			}
			app := appWith("schema: 'id long, g string, v long, et long'"+c.topic, action("q", "none", "from in#window."+c.window+columns))

			single := start(t, app)
			for _, payload := range payloads {
				single.append("in", payload)
				single.settle()
			}
			want, wantDead := single.rows("out"), single.dead()
			if len(want) < events-10 || len(wantDead) != 1 {
				t.Fatalf("one at a time, the events gave %d rows and the dead letters %q", len(want), wantDead)
			}

			backlog := start(t, app)
			backlog.append("in", payloads...)
			if dead := backlog.dead(); !slices.Equal(dead, wantDead) {
				t.Errorf("dead letters:\n got %q\nwant %q", dead, wantDead)
			}
			got := backlog.rows("out")
			for i := range max(len(got), len(want)) {
				if got, want := got[i:min(i+1, len(got))], want[i:min(i+1, len(want))]; !slices.Equal(got, want) {
					t.Fatalf("row %d:\n got %+v\nwant %+v", i, got, want)
				}
			}
		})
	}
}

// Each value that an aggregate stores repeats the partition's key, so this flush is more than one turn may write.
func TestLargeFlushUnderALongKey(t *testing.T) {
	const events, counts = 1000, 18
	var columns []string
	for i := range counts {
		columns = append(columns, fmt.Sprintf("distinctCount(v + %d) as c%[1]d", i))
	}
	b := start(t, appWith("schema: 'k string, v long'",
		action("q", "k", fmt.Sprintf("from in#window.lengthBatch(%d) select %s insert into out", events, strings.Join(columns, ", ")))))
	for i := range events {
		b.append("in", fmt.Sprintf(`{"k":%q,"v":%d}`, strings.Repeat("k", limit.Key), i))
	}
	if rows := b.rows("out"); len(rows) != 1 || strings.Count(rows[0].Payload, fmt.Sprint(":", events)) != counts {
		t.Errorf("the flush gave %d rows: %.300v", len(rows), rows)
	}
}
