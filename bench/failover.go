package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/client"
)

func init() {
	workloads["failover"] = func(b *bench) error {
		return b.withTrio(func(t *trio) error {
			return errors.Join(t.idle(), t.failover("SIGKILL", syscall.SIGKILL), t.failover("SIGTERM", syscall.SIGTERM))
		})
	}
}

// trio is a cluster of three with the benchmark's app, whose nodes can be started again.
type trio struct {
	*bench
	nodes []*node
}

func (b *bench) withTrio(f func(*trio) error) (err error) {
	dir, err := os.MkdirTemp(b.scratch, "trio")
	if err != nil {
		return err
	}
	t := &trio{bench: b}
	b.serverLog = io.Discard // each failover is many warnings
	defer func() {
		for _, n := range t.nodes {
			err = errors.Join(err, n.stop())
		}
		b.serverLog, err = nil, errors.Join(err, os.RemoveAll(dir))
	}()
	for i := range 3 {
		flags := []string{"--peer", "127.0.0.1:0"}
		if i > 0 {
			flags = append(flags, "--join", t.nodes[0].addr, "--token-file", filepath.Join(t.nodes[0].data, "admin.token"))
		}
		n, err := b.serve(filepath.Join(dir, fmt.Sprint(i)), flags...)
		if err != nil {
			return err
		}
		t.nodes = append(t.nodes, n)
	}
	if err := b.deploy(t.nodes[0], benchApp); err != nil {
		return err
	}
	return f(t)
}

// settle waits until every node leads shards, and returns the members in the order of t.nodes.
func (t *trio) settle() ([]client.Node, error) {
	ctx, cancel := context.WithTimeout(t.ctx, time.Minute)
	defer cancel()
	for ; ; time.Sleep(100 * time.Millisecond) {
		status, err := t.nodes[0].Cluster(ctx)
		if err != nil || status.Settled() && !slices.ContainsFunc(status.Nodes, func(n client.Node) bool { return n.Leads < 2 }) {
			return status.Nodes, err
		}
	}
}

func (t *trio) idle() error {
	const seconds = 30
	if _, err := t.settle(); err != nil {
		return err
	}
	time.Sleep(5 * time.Second)
	used := make([]float64, len(t.nodes))
	add := func(sign float64) {
		for i, n := range t.nodes {
			for _, dir := range n.processes() {
				used[i] += sign * cpuSeconds(dir) * 100 / seconds
			}
		}
	}
	add(-1)
	time.Sleep(seconds * time.Second)
	add(1)
	t.report("idle node % of a core", slices.Max(used), fmt.Sprintf("the busiest of %.1f, each with its plugin; 8 shards", used))
	return nil
}

// failover stops each node in turn under writes to every shard, and reports the longest that a write took.
func (t *trio) failover(name string, signal os.Signal) error {
	const tries = 21
	var took []time.Duration
	for try := range tries {
		members, err := t.settle()
		if err != nil {
			return err
		}
		i := try % len(t.nodes)
		longest, err := t.writeThrough(fmt.Sprint(name, try), t.nodes[i], signal)
		if err != nil {
			return err
		}
		took = append(took, longest)
		old := t.nodes[i]
		t.nodes = slices.Delete(t.nodes, i, i+1)
		n, err := t.serve(old.data, "--listen", old.addr, "--http", old.httpAddr, "--peer", members[i].Peer)
		if err != nil {
			return err
		}
		t.nodes = slices.Insert(t.nodes, i, n)
	}
	t.report("writes resume after "+name+" ms", slices.Max(took).Seconds()*1000,
		fmt.Sprintf("the worst of %d; median %.0f ms; no error, verified", tries, percentile(took, 50)))
	return nil
}

func (t *trio) writeThrough(prefix string, victim *node, signal os.Signal) (time.Duration, error) {
	const writers = 32 // their keys leave out hardly a shard
	c, err := client.Dial(t.nodes[0].addr + "," + t.nodes[1].addr + "," + t.nodes[2].addr)
	if err != nil {
		return 0, err
	}
	var (
		writing       sync.WaitGroup
		signaled, end atomic.Bool
		longest       = make([]time.Duration, writers)
		errs          = make([]error, writers)
	)
	for w := range writers {
		writing.Go(func() {
			for sum, last := int64(1), false; !last && errs[w] == nil; sum++ {
				last = end.Load()
				start := time.Now()
				reply, err := c.Table("bench", "counters").Invoke(t.ctx, fmt.Sprint(prefix, "-", w), "add", client.Value{})
				if errs[w] = err; err == nil && reply.Int() != sum {
					errs[w] = fmt.Errorf("WRONG reply %s, want %d", reply, sum)
				}
				if signaled.Load() {
					longest[w] = max(longest[w], time.Since(start))
				}
				time.Sleep(20 * time.Millisecond)
			}
		})
	}
	time.Sleep(500 * time.Millisecond)
	signaled.Store(true)
	err = victim.cmd.Process.Signal(signal)
	_ = victim.cmd.Wait() // after SIGKILL that is an error
	time.Sleep(200 * time.Millisecond)
	end.Store(true)
	writing.Wait()
	return slices.Max(longest), errors.Join(append(errs, err, c.Close(t.ctx), victim.Close(t.ctx))...)
}
