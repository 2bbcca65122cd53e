package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

func init() {
	workloads["catch-up"] = func(b *bench) error { return errors.Join(b.catchUp(2_000_000), b.catchUp(20_000_000)) }
}

// catchUp joins a node to one that holds some events, while more are appended, and reports the new node's memory.
func (b *bench) catchUp(events int) (err error) {
	dir, err := os.MkdirTemp(b.scratch, "cluster")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	first, err := b.serve(filepath.Join(dir, "0"), "--peer", "127.0.0.1:0", "--shards", "1")
	if err != nil {
		return err
	}
	defer func() {
		for _, n := range first.all() {
			err = errors.Join(err, n.stop())
		}
	}()
	l := newLoad(first.Topic("bench", "log"), 1000)
	if err := errors.Join(b.deploy(first, benchApp), l.send(b.ctx, events), l.topic.Flush(b.ctx)); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(b.ctx)
	defer stop()
	go func() { _ = l.pace(ctx, 10_000, time.Hour, func(time.Time) error { return ctx.Err() }) }() // until stop
	began := time.Now()
	joined, err := b.serve(filepath.Join(dir, "1"), "--peer", "127.0.0.1:0", "--join", first.addr, "--token-file", filepath.Join(first.data, "admin.token"))
	if err != nil {
		return err
	}
	first.others = append(first.others, joined)
	if err := b.settle(first); err != nil { // it has a vote only once it has caught up
		return err
	}
	b.report(fmt.Sprintf("catch-up of %d MB peak MiB", events*eventSize/1_000_000), joined.memory("VmHWM"),
		fmt.Sprintf("of the new node and its plugin; %.0f s, under 10,000 appends a second", time.Since(began).Seconds()))
	return nil
}
