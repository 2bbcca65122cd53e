package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/grainmill/grainmill/client"
)

const windowApp = `
app_name: windows
topics:
  - {topic_name: readings, key_name: k, schema: "k string, v long"}
tables:
  - table_name: windows
    action_handlers:
      - type: window
        actions:
          - action_name: query
            partition_by: %s
            query: from readings#window.%s insert into results
`

// reading is an input of the queries, and row an output of any of them.
type (
	reading struct {
		K string `json:"k"`
		V int64  `json:"v"`
	}
	row struct {
		K                 string
		V, N, Sum, Lo, Hi int64
		Avg               float64
	}
)

// windowCase is a query, and a check of its rows. The check is given each key's readings, and returns the
// function that takes each row in turn, with its time, and says how many readings that row accounts for.
type windowCase struct {
	label, partition, query string
	keys, events            int
	check                   func(readings map[string][]int64) func(r row, at int64) (int, bool)
}

func init() {
	for name, c := range map[string]windowCase{
		"w5a":      {"W5a", "k", "length(100) select k, avg(v) as avg", 10_000, 3_000_000, checkLength(100)},
		"w5b":      {"W5b", "none", "timeBatch(1 sec) select k, avg(v) as avg, count() as n group by k", 1000, 3_000_000, checkBatches},
		"w5c":      {"W5c", "k", "time(1 sec) select k, sum(v) as sum, min(v) as lo, max(v) as hi", 10_000, 2_000_000, checkTime},
		"w5-small": {"window of 100", "k", "length(100) select k, avg(v) as avg", 1, 3_000_000, checkLength(100)},
		"w5-large": {"window of 1,000,000", "k", "length(1000000) select k, avg(v) as avg", 1, 3_000_000, checkLength(1_000_000)},
	} {
		workloads[name] = func(b *bench) error {
			path, err := b.writeFile(name+".yaml", fmt.Appendf(nil, windowApp, c.partition, c.query))
			if err != nil {
				return err
			}
			return b.withApp(path, func(n *node) error { return b.window(n, c) })
		}
	}
}

// window times a query from the first append until it has nothing left to do but timers.
func (b *bench) window(n *node, c windowCase) error {
	random := rand.New(rand.NewPCG(5, 0))
	input, readings := make([]reading, c.events), map[string][]int64{}
	for i := range input {
		r := reading{fmt.Sprint("k", random.IntN(c.keys)), random.Int64N(1000)}
		input[i], readings[r.K] = r, append(readings[r.K], r.V)
	}
	topic := n.Topic("windows", "readings")
	seconds, note, err := n.timed(func() error {
		for i := range input {
			if err := topic.AppendAsync(b.ctx, client.Event{Key: input[i].K, Payload: client.JSON(&input[i])}); err != nil {
				return err
			}
		}
		return n.Wait(b.ctx, "windows")
	})
	if err != nil {
		return err
	}
	check, left := c.check(readings), c.events
	for event, err := range n.Topic("windows", "results").Follow(b.ctx, client.Oldest()) {
		var r row
		if err == nil {
			err = event.Payload.Decode(&r)
		}
		if err != nil {
			return err
		}
		covered, ok := check(r, event.Time.UnixMilli())
		if !ok {
			return fmt.Errorf("WRONG row %s", event.Payload)
		}
		if left -= covered; left == 0 {
			break
		}
	}
	b.report(c.label+" events/s", float64(c.events)/seconds, note)
	return nil
}

func isMean(mean float64, sum int64, n int) bool {
	return math.Abs(mean-float64(sum)/float64(n)) < 1e-6
}

func checkLength(size int) func(map[string][]int64) func(row, int64) (int, bool) {
	return func(readings map[string][]int64) func(row, int64) (int, bool) {
		seen, sums := map[string]int{}, map[string]int64{}
		return func(r row, _ int64) (int, bool) {
			i := seen[r.K]
			seen[r.K]++
			if sums[r.K] += readings[r.K][i]; i >= size {
				sums[r.K] -= readings[r.K][i-size]
			}
			return 1, isMean(r.Avg, sums[r.K], min(i+1, size))
		}
	}
}

func checkBatches(readings map[string][]int64) func(row, int64) (int, bool) {
	return func(r row, _ int64) (int, bool) {
		var sum int64
		for _, v := range readings[r.K][:r.N] {
			sum += v
		}
		readings[r.K] = readings[r.K][r.N:]
		return int(r.N), isMean(r.Avg, sum, int(r.N))
	}
}

func checkTime(readings map[string][]int64) func(row, int64) (int, bool) {
	times := map[string][]int64{}
	return func(r row, at int64) (int, bool) {
		times[r.K] = append(times[r.K], at)
		want := row{K: r.K, Lo: math.MaxInt64}
		for i := len(times[r.K]) - 1; i >= 0 && times[r.K][i] > at-1000; i-- {
			v := readings[r.K][i]
			want.Sum, want.Lo, want.Hi = want.Sum+v, min(want.Lo, v), max(want.Hi, v)
		}
		return 1, r == want
	}
}
