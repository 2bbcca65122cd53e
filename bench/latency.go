package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/grainmill/grainmill/client"
)

func init() { workloads["latency"] = func(b *bench) error { return b.withApp(benchApp, b.latency) } }

// load is W2's kind of traffic, without its file.
type load struct {
	topic  *client.Topic
	keys   int
	random *rand.Rand
	sent   int
}

func newLoad(topic *client.Topic, keys int) *load {
	return &load{topic: topic, keys: keys, random: rand.New(rand.NewPCG(9, 9))}
}

var filler = client.Bytes(make([]byte, eventSize))

func (l *load) send(ctx context.Context, events int) error {
	for range events {
		if err := l.topic.AppendAsync(ctx, client.Event{Key: fmt.Sprint(l.random.IntN(l.keys)), Payload: filler}); err != nil {
			return err
		}
		l.sent++
	}
	return nil
}

// pace sends at a rate for a time, and calls each after every millisecond's share. It does not slow down for
// the server, so the figures have no coordinated omission.
func (l *load) pace(ctx context.Context, perSecond float64, span time.Duration, each func(due time.Time) error) error {
	start, first := time.Now(), l.sent
	for due := start; due.Sub(start) < span; due = due.Add(time.Millisecond) {
		time.Sleep(time.Until(due))
		if err := errors.Join(l.send(ctx, first+int(perSecond*due.Sub(start).Seconds())-l.sent), each(due)); err != nil {
			return err
		}
	}
	return nil
}

// latency times events from when they were due to be appended until a watcher sees their effect.
func (b *bench) latency(n *node) error {
	const warm, events = 2_000_000, 2_000_000
	l := newLoad(n.Topic("bench", "events"), 1_000_000)
	burst := func(events int) error { return errors.Join(l.send(b.ctx, events), n.Wait(b.ctx, "bench")) }
	if err := burst(warm); err != nil {
		return err
	}
	seconds, _, err := n.timed(func() error { return burst(events) })
	probes := 0
	for _, percent := range []float64{10, 70} {
		var took []time.Duration
		rate := events / seconds * percent / 100
		if err == nil {
			took, err = b.probe(n, l, rate, fmt.Sprint("probe at ", percent))
		}
		if err != nil {
			return err
		}
		probes += len(took)
		b.report(fmt.Sprintf("latency at %g%% p50 ms", percent), percentile(took, 50), fmt.Sprintf("p99 %.1f ms; at %.0f events/s", percentile(took, 99), rate))
	}
	return errors.Join(n.Wait(b.ctx, "bench"), counted(b, n, l.sent+probes))
}

// probe adds an event for one grain to each millisecond of the load. The grain's count says which have taken effect.
func (b *bench) probe(n *node, l *load, rate float64, key string) (took []time.Duration, _ error) {
	const span = 10 * time.Second
	ctx, cancel := context.WithCancelCause(b.ctx)
	defer cancel(nil)
	due := make(chan time.Time, span.Milliseconds())
	go func() {
		if err := l.pace(ctx, rate, span, func(at time.Time) error {
			due <- at
			return l.topic.AppendAsync(ctx, client.Event{Key: key})
		}); err != nil {
			cancel(err)
		}
	}()
	for change, err := range n.Table("bench", "counters").WatchGrain(ctx, key) {
		if err != nil {
			return nil, errors.Join(err, context.Cause(ctx))
		}
		for int64(len(took)) < change.Value.Int() {
			took = append(took, time.Since(<-due))
		}
		if len(took) == cap(due) {
			break
		}
	}
	return took, nil
}
