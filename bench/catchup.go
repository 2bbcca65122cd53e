package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

func init() {
	workloads["catch-up"] = func(b *bench) error {
		return errors.Join(
			b.withFounder(1, func(n *node) error { return b.catchUp(n, 2_000_000) }),
			b.withFounder(1, func(n *node) error { return b.catchUp(n, 20_000_000) }))
	}
}

// catchUp joins a node to one that holds some events, while more are appended, and reports the new node's memory.
func (b *bench) catchUp(first *node, events int) error {
	l := newLoad(first.Topic("bench", "log"), 1000)
	if err := errors.Join(b.deploy(first, benchApp), l.send(b.ctx, events), l.topic.Flush(b.ctx)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	go func() { _ = l.pace(ctx, 10_000, time.Hour, func(time.Time) error { return ctx.Err() }) }() // until stop
	began := time.Now()
	if err := b.join(first); err != nil {
		return err
	}
	if err := b.settle(first); err != nil { // it has a vote only once it has caught up
		return err
	}
	b.report(fmt.Sprintf("catch-up of %d MB peak MiB", events*eventSize/1_000_000), first.others[0].memory("VmHWM"),
		fmt.Sprintf("of the new node and its plugin; %.0f s, under 10,000 appends a second", time.Since(began).Seconds()))
	return nil
}
