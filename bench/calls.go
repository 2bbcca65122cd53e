package main

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/grainmill/grainmill/client"
)

func init() {
	workloads["w3"] = func(b *bench) error { return b.withApp(benchApp, func(n *node) error { return b.calls(n, "W3") }) }
	workloads["w6"] = func(b *bench) error { return b.withApp(benchApp, b.sleepers) }
	workloads["start"] = (*bench).start
}

// invoke makes calls one after another on a new grain, and checks each reply. It stops early if told to.
func (b *bench) invoke(n *node, key string, calls int, stop <-chan struct{}) (took []time.Duration, _ error) {
	table := n.Table("bench", "counters")
	for i := 0; i < calls && len(stop) == 0; i++ {
		start := time.Now()
		reply, err := table.Invoke(b.ctx, key, "add", client.Value{})
		if err != nil {
			return nil, err
		}
		if took = append(took, time.Since(start)); reply.Int() != int64(i+1) {
			return nil, fmt.Errorf("WRONG reply %s, want %d", reply, i+1)
		}
	}
	return took, nil
}

func percentile(took []time.Duration, p int) float64 {
	slices.Sort(took)
	return took[len(took)*p/100].Seconds() * 1000
}

func (b *bench) calls(n *node, label string) error {
	took, err := b.invoke(n, "alone", 10_000, nil)
	if err != nil {
		return err
	}
	b.report(label+" 1 client p50 ms", percentile(took, 50), fmt.Sprintf("p99 %.2f ms; verified", percentile(took, 99)))

	const clients, each = 64, 3000
	errs := make([]error, clients)
	seconds, note, err := n.timed(func() error {
		var all sync.WaitGroup
		for c := range clients {
			all.Go(func() { _, errs[c] = b.invoke(n, fmt.Sprint("client", c), each, nil) })
		}
		all.Wait()
		return errors.Join(errs...)
	})
	if err == nil {
		b.report(label+" 64 clients calls/s", clients*each/seconds, note)
	}
	return err
}

// sleepers times a handler that sleeps 50 ms, and meanwhile the latency of a cheap action.
func (b *bench) sleepers(n *node) error {
	const keys, each = 2000, 100
	var (
		want    sums
		took    []time.Duration
		callErr error
		calling sync.WaitGroup
	)
	stop := make(chan struct{}, 1)
	topic := n.Topic("bench", "errands")
	seconds, note, err := n.timed(func() error {
		for i := range keys * each {
			key := fmt.Sprint(i % keys)
			want.addWord(key, 1)
			if err := topic.AppendAsync(b.ctx, client.Event{Key: key}); err != nil {
				return err
			}
		}
		calling.Go(func() { took, callErr = b.invoke(n, "meanwhile", 2000, stop) })
		return n.Wait(b.ctx, "bench")
	})
	stop <- struct{}{}
	calling.Wait()
	got, scanErr := b.countSums(n.Table("bench", "sleepers"))
	if err = errors.Join(err, callErr, scanErr, got.check(want)); err == nil {
		b.report("W6 events/s", keys*each/seconds, note)
		b.report("W6 cheap call p50 ms", percentile(took, 50), fmt.Sprintf("p99 %.2f ms; meanwhile", percentile(took, 99)))
	}
	return err
}

// start times a server that holds an app, from the start of its process to its first durable reply.
func (b *bench) start() error {
	data, err := os.MkdirTemp(b.scratch, "data")
	if err != nil {
		return err
	}
	n, err := b.serve(data)
	if err != nil {
		return err
	}
	if err := errors.Join(b.deploy(n, benchApp), n.stop()); err != nil {
		return err
	}
	began := time.Now()
	if n, err = b.serve(data); err != nil {
		return err
	}
	if _, err = b.invoke(n, "first", 1, nil); err == nil {
		b.report("start to first reply ms", time.Since(began).Seconds()*1000, "verified")
		time.Sleep(2 * time.Second) // as long as the peers are given to settle
		b.report("idle MiB", n.memory("VmRSS"), "server and plugin")
	}
	return errors.Join(err, n.stop())
}
