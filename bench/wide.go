package main

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/grainmill/grainmill/client"
)

// A feature is timed at a size and at ten times that, each on a fresh server, to show any cost that grows
// faster than its job.
type feature struct {
	name    string
	size    int
	app     string // benchApp if empty
	checked string // how, unless its whole result is verified
	// prepare does what is not timed, and returns what is.
	prepare func(b *bench, n *node, size int) (timed func() error, err error)
	check   func(b *bench, n *node, size int) error // unless the timed part checks its own result
}

func (b *bench) timeFeatures(features []feature) error {
	for _, f := range features {
		err := b.atTwoSizes(f.name, cmp.Or(f.checked, verified), f.size, func(size int) (seconds float64, err error) {
			err = b.withApp(cmp.Or(f.app, benchApp), func(n *node) error {
				timed, err := f.prepare(b, n, size)
				if err != nil {
					return err
				}
				if seconds, _, err = n.timed(timed); err != nil || f.check == nil {
					return err
				}
				return f.check(b, n, size)
			})
			return seconds, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const verified = "verified"

// atTwoSizes reports the rate of a run, which checks its own result.
func (b *bench) atTwoSizes(name, checked string, size int, run func(size int) (seconds float64, _ error)) error {
	var rates []float64
	for _, size := range []int{size, 10 * size} {
		seconds, err := run(size)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		rates = append(rates, float64(size)/seconds)
	}
	b.report(name+"/s", rates[1], fmt.Sprintf("for %d; %s for %d; %s", 10*size, formatFigure(rates[0]), size, checked))
	return nil
}

func init() { workloads["sdk"] = func(b *bench) error { return b.timeFeatures(sdkFeatures) } }

var sdkFeatures = []feature{
	streamed("SDK 10 B events", 100_000, 10, uniform(10_000)),
	streamed("SDK 10 kB events", 3000, 10_000, uniform(10_000)),
	streamed("SDK 1 MB events", 30, 1_000_000, uniform(10_000)),
	streamed("SDK events on one key", 100_000, 100, uniform(1)),
	streamed("SDK events on Zipf keys", 100_000, 100, func(r *rand.Rand) func() uint64 { return rand.NewZipf(r, 1.1, 1, 1e9).Uint64 }),
	streamed("SDK events, each a new key", 300_000, 100, func(r *rand.Rand) func() uint64 { return r.Uint64 }),
	{name: "SDK single appends", size: 500, check: counted, prepare: func(b *bench, n *node, size int) (func() error, error) {
		return thenWait(b, n, repeat(size, func(i int) error {
			return n.Topic("bench", "events").Append(b.ctx, client.Event{Key: fmt.Sprint(i)})
		})), nil
	}},
	{name: "SDK single gets", size: 1000, prepare: filled(func(b *bench, n *node, size int) error {
		return repeat(size, func(i int) error {
			v, err := n.Table("bench", "counters").Get(b.ctx, fmt.Sprint(i))
			return cmp.Or(err, wantCount("events counted", int(v.Int()), 1))
		})()
	})},
	{name: "SDK single puts and deletes", size: 500, prepare: func(b *bench, n *node, size int) (func() error, error) {
		table := n.Table("bench", "counters")
		return repeat(size, func(i int) error {
			if i%4 == 3 {
				return table.Delete(b.ctx, fmt.Sprint(i-1))
			}
			return table.Put(b.ctx, fmt.Sprint(i), client.Int(2))
		}), nil
	}, check: counted},
	{name: "SDK ranged map entries", size: 50_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		table, writes := n.Table("bench", "counters"), make([]client.Write, 1000)
		err := repeat(size, func(i int) error {
			if writes[i%len(writes)] = client.MapPut("k", "m", fmt.Sprint(i), client.Int(1)); (i+1)%len(writes) > 0 {
				return nil
			}
			return table.Write(b.ctx, writes...)
		})()
		return func() error {
			sum := 0
			for entry, err := range table.MapRange(b.ctx, "k", "m", client.Range{}) {
				if sum += int(entry.Value.Int()); err != nil {
					return err
				}
			}
			return wantCount("entries", sum, size)
		}, err
	}},
	{name: "SDK scanned grains", size: 50_000, prepare: filled(counted)},
	{name: "SDK read events", size: 50_000, prepare: filled(func(b *bench, n *node, size int) error {
		read := 0
		for _, err := range n.Topic("bench", "events").Read(b.ctx, client.Oldest()) {
			if read++; err != nil {
				return err
			}
		}
		return wantCount("events read", read, size)
	})},
	{name: "SDK watched changes", size: 50_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		return func() error { return b.watchUntil(n, "counters", "events", size) }, nil
	}},
	{name: "timers set for 1 s and fired", size: 50_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		return func() error { return b.watchUntil(n, "alarms", "alarms", size) }, nil
	}},
	{name: "grains under a deploy", size: 100_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		other, err := b.variant("other.yaml", "type: go", "type: go\n        timeout: 1m")
		return func() error { return b.deploy(n, other) }, errors.Join(err, b.fill(n, "events", size))
	}, check: func(b *bench, n *node, size int) error {
		deployed, err := n.App(b.ctx, "bench")
		return cmp.Or(err, wantCount("versions", int(deployed.Version), 2), counted(b, n, size))
	}},
	// Ten million grains are several times what the caches hold.
	{name: "SDK events, each on another stored grain", size: 1_000_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		topic := n.Topic("bench", "events")
		return thenWait(b, n, repeat(size, func(i int) error {
			return topic.AppendAsync(b.ctx, client.Event{Key: fmt.Sprint(i * stride % size), Payload: filler})
		})), b.fill(n, "events", size)
	}, check: func(b *bench, n *node, size int) error { return counted(b, n, 2*size) }},
}

// stride is a prime, whose multiples visit numbered keys in a scattered order.
const stride = 7_368_787

func uniform(keys uint64) func(*rand.Rand) func() uint64 {
	return func(r *rand.Rand) func() uint64 { return func() uint64 { return r.Uint64N(keys) } }
}

func streamed(name string, size, bytes int, keys func(*rand.Rand) func() uint64) feature {
	return feature{name: name, size: size, check: counted, prepare: func(b *bench, n *node, size int) (func() error, error) {
		topic, payload, key := n.Topic("bench", "events"), client.Text(strings.Repeat("x", bytes)), keys(rand.New(rand.NewPCG(3, 3)))
		return thenWait(b, n, repeat(size, func(int) error {
			return topic.AppendAsync(b.ctx, client.Event{Key: fmt.Sprint(key()), Payload: payload})
		})), nil
	}}
}

func repeat(times int, step func(i int) error) func() error {
	return func() (err error) {
		for i := 0; i < times && err == nil; i++ {
			err = step(i)
		}
		return err
	}
}

func thenWait(b *bench, n *node, f func() error) func() error {
	return func() error { return errors.Join(f(), n.Wait(b.ctx, "bench")) }
}

func counted(b *bench, n *node, size int) error {
	return b.wantTotal(n.Table("bench", "counters"), size)
}

// fill appends one event for each of the keys from 0 on.
func (b *bench) fill(n *node, name string, keys int) error {
	topic := n.Topic("bench", name)
	return thenWait(b, n, repeat(keys, func(i int) error { return topic.AppendAsync(b.ctx, client.Event{Key: fmt.Sprint(i), Payload: filler}) }))()
}

func filled(timed func(*bench, *node, int) error) func(*bench, *node, int) (func() error, error) {
	return func(b *bench, n *node, size int) (func() error, error) {
		return func() error { return timed(b, n, size) }, b.fill(n, "events", size)
	}
}

// watchUntil fills a topic, and returns once a watcher has seen each of its keys counted in a table.
func (b *bench) watchUntil(n *node, table, topic string, keys int) error {
	filling, seen := make(chan error, 1), map[string]bool{}
	go func() { filling <- b.fill(n, topic, keys) }()
	for change, err := range n.Table("bench", table).Watch(b.ctx) {
		if err != nil {
			return err
		}
		if change.Value.Int() == 1 {
			seen[change.Key] = true
		}
		if len(seen) == keys {
			break
		}
	}
	return <-filling
}
