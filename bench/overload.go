package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"time"

	"github.com/grainmill/grainmill/client"
)

// These workloads measure memory and restarts, on an app that the tests of overload share.
const floodApp = "internal/testbed/flood"

func init() {
	workloads["grains"] = func(b *bench) error { return b.withApp(floodApp, b.manyGrains) }
	workloads["backlog"] = func(b *bench) error { return b.withApp(floodApp, b.backlog) }
	workloads["loops"] = func(b *bench) error {
		return errors.Join(b.sendLoop("doubles", 1<<10), b.sendLoop("spreads", 0))
	}
	workloads["giant"] = func(b *bench) error { return b.withApp(floodApp, b.giantGrain) }
}

// flood appends events under numbered keys.
func (b *bench) flood(n *node, topic string, events, payloadBytes int, key func(i int) int) error {
	rng, payload, t := rand.NewChaCha8([32]byte{}), make([]byte, payloadBytes), n.Topic("flood", topic)
	for i := range events {
		_, _ = rng.Read(payload) // it cannot fail
		if err := t.AppendAsync(b.ctx, client.Event{Key: strconv.Itoa(key(i)), Payload: client.Bytes(payload)}); err != nil {
			return err
		}
	}
	return t.Flush(b.ctx)
}

// restart kills the server, and reports its peak memory and how long it takes to answer a call again.
func (b *bench) restart(n *node, label string) error {
	b.report(label+" peak MiB", n.memory("VmHWM"), "server and plugin")
	if err := errors.Join(n.Close(b.ctx), n.cmd.Process.Signal(os.Kill)); err != nil {
		return err
	}
	_ = n.cmd.Wait() // it reports the kill
	start := time.Now()
	next, err := b.serve(n.data)
	if err != nil {
		return err
	}
	*n = *next
	if _, err = n.Table("flood", "t").Invoke(b.ctx, "probe", "count", client.Value{}); err == nil {
		b.report(label+" restart ms", time.Since(start).Seconds()*1000, "from SIGKILL to a reply")
	}
	return err
}

// manyGrains makes ten million grains in scattered order, with restarts on the way.
func (b *bench) manyGrains(n *node) error {
	const grains = 10_000_000
	made := 0
	for _, upTo := range []int{grains / 100, grains / 10, grains} {
		if err := b.flood(n, "counts", upTo-made, 0, func(i int) int { return (made + i) * stride % grains }); err != nil {
			return err
		}
		if err := n.Wait(b.ctx, "flood"); err != nil {
			return err
		}
		if err := b.restart(n, fmt.Sprint(upTo, " grains")); err != nil {
			return err
		}
		made = upTo
	}
	got, err := b.countSums(n.Table("flood", "t"))
	if err == nil && got.words != grains+3 {
		err = fmt.Errorf("the grains count %d turns", got.words)
	}
	return err
}

// backlog gives 4 GiB to a thousand slow grains, and as much to one.
func (b *bench) backlog(n *node) error {
	const bytes = 4 << 30
	for _, keys := range []int{1000, 1} {
		size := max(4<<10, (1<<20)/keys)
		if err := b.flood(n, "chores", bytes/size, size, func(i int) int { return i % keys }); err != nil {
			return err
		}
		if err := b.restart(n, fmt.Sprint("4 GiB for ", keys, " keys,")); err != nil {
			return err
		}
	}
	return nil
}

// sendLoop lets a loop that doubles its messages run for half a minute.
func (b *bench) sendLoop(topic string, payloadBytes int) error {
	return b.withApp(floodApp, func(n *node) error {
		if err := b.flood(n, topic, 1, payloadBytes, func(int) int { return 0 }); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(b.ctx, 30*time.Second)
		defer cancel()
		if err := n.Wait(ctx, "flood"); !errors.Is(err, context.DeadlineExceeded) {
			return errors.Join(errors.New("the loop ended"), err)
		}
		status, err := n.Status(b.ctx, "flood")
		if err != nil {
			return err
		}
		b.report("loop that "+topic+" turns", status.Counters["turns"], "in 30 s")
		return b.restart(n, "loop that "+topic)
	})
}

// giantGrain fills one grain's map with three times what a runner's cache holds.
func (b *bench) giantGrain(n *node) error {
	const entries, size = 48 << 10, 16 << 10
	seconds, note, err := n.timed(func() error {
		return errors.Join(b.flood(n, "entries", entries, size, func(int) int { return 0 }), n.Wait(b.ctx, "flood"))
	})
	if err != nil {
		return err
	}
	if turns, err := n.Table("flood", "t").Get(b.ctx, "0"); err != nil || turns.Int() != entries {
		return errors.Join(fmt.Errorf("the grain counts %v turns", turns), err)
	}
	b.report("768 MiB grain events/s", entries/seconds, note)
	return b.restart(n, "768 MiB grain")
}
