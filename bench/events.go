package main

import (
	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/wire"
)

const (
	benchApp  = "bench/app.yaml"
	eventSize = 100
	keySize   = 7
)

func init() {
	workloads["w2"] = func(b *bench) error { return b.withApp(benchApp, b.counters) }
	workloads["w4"] = func(b *bench) error { return b.withApp(benchApp, func(n *node) error { return b.appends(n, "W4", 4) }) }
}

func (b *bench) appendEvents(topic *client.Topic, data []string) error {
	for _, part := range data {
		for ; part != ""; part = part[eventSize:] {
			if err := topic.AppendAsync(b.ctx, client.Event{Key: part[:keySize], Payload: client.Bytes(wire.Bytes(part[:eventSize]))}); err != nil {
				return err
			}
		}
	}
	return topic.Flush(b.ctx)
}

// counters times a read-modify-write for each of 4 million events over a million keys.
func (b *bench) counters(n *node) error {
	data, want, err := b.input("w2-%02d.bin", 4)
	if err != nil {
		return err
	}
	seconds, note, err := n.timed(func() error {
		if err := b.appendEvents(n.Topic("bench", "events"), data); err != nil {
			return err
		}
		return n.Wait(b.ctx, "bench")
	})
	if err != nil {
		return err
	}
	peak := n.memory("VmHWM")
	got, err := b.countSums(n.Table("bench", "counters"))
	if err == nil {
		err = got.check(want)
	}
	if err == nil {
		b.report("W2 events/s", float64(want.records)/seconds, note)
		b.report("W2 peak MiB", peak, "server and plugin")
	}
	return err
}

func (b *bench) countSums(table *client.Table) (got sums, _ error) {
	for grain, err := range table.Scan(b.ctx, client.Range{}) {
		if err != nil {
			return got, err
		}
		got.addWord(grain.Key, grain.Value.Int())
	}
	return got, nil
}

// appends times synced appends until all are acknowledged, and then reads them back.
func (b *bench) appends(n *node, label string, parts int) error {
	data, want, err := b.input("w2-%02d.bin", parts)
	if err != nil {
		return err
	}
	topic := n.Topic("bench", "log")
	seconds, note, err := n.timed(func() error { return b.appendEvents(topic, data) })
	if err != nil {
		return err
	}
	var got sums
	for event, err := range topic.Read(b.ctx, client.Oldest()) {
		if err != nil {
			return err
		}
		got.addWord(string(event.Payload.Bytes()[:keySize]), 1)
	}
	if err = got.check(want); err == nil {
		b.report(label+" events/s", float64(want.records)/seconds, note)
	}
	return err
}
