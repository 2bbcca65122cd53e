package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/client"
)

const clusterShards = 8

func init() {
	onCluster := func(app string, f func(*bench, *node) error) func(*bench) error {
		return func(b *bench) error {
			return b.withCluster(app, clusterShards, func(n *node) error { return f(b, n) })
		}
	}
	workloads["w1x3"] = onCluster(wordCountApp, func(b *bench, n *node) error { return b.wordCount(n, "W1 x3", 8) })
	workloads["w3x3"] = onCluster(benchApp, func(b *bench, n *node) error { return b.calls(n, "W3 x3") })
	workloads["w4x3"] = onCluster(benchApp, func(b *bench, n *node) error { return b.appends(n, "W4 x3", 4) })
	workloads["shards"] = func(b *bench) error {
		return errors.Join(b.eventCost(1, 4), b.eventCost(8, 4), b.eventCost(32, 4))
	}
}

// withCluster runs f on the first of three fresh nodes that have the app. Its client finds the others.
func (b *bench) withCluster(app string, shards int, f func(*node) error) error {
	return b.withFounder(shards, func(first *node) error {
		for _, step := range []func(*node) error{b.join, b.join, func(n *node) error { return b.deploy(n, app) }, b.settle} {
			if err := step(first); err != nil {
				return err
			}
		}
		return f(first)
	})
}

// withFounder runs f on a fresh node that others can join, and then stops them all.
func (b *bench) withFounder(shards int, f func(*node) error) (err error) {
	dir, err := os.MkdirTemp(b.scratch, "cluster")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	first, err := b.serve(filepath.Join(dir, "0"), "--peer", "127.0.0.1:0", "--shards", strconv.Itoa(shards))
	if err != nil {
		return err
	}
	defer func() {
		for _, n := range first.all() {
			err = errors.Join(err, n.stop())
		}
	}()
	return f(first)
}

func (b *bench) join(first *node) error {
	data := filepath.Join(filepath.Dir(first.data), strconv.Itoa(len(first.all())))
	n, err := b.serve(data, "--peer", "127.0.0.1:0", "--join", first.addr, "--token-file", filepath.Join(first.data, "admin.token"))
	if err != nil {
		return err
	}
	first.others = append(first.others, n)
	return n.Close(b.ctx) // one client is measured
}

// settle waits until the shards have spread, and the client has had time to hear of it.
func (b *bench) settle(n *node) error {
	var cluster client.Cluster
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
		var err error
		cluster, err = n.Cluster(b.ctx)
		if time.Sleep(1500 * time.Millisecond); err != nil || cluster.Settled() && len(cluster.Nodes) == len(n.all()) {
			return err
		}
	}
	return fmt.Errorf("the cluster does not settle: %+v", cluster)
}

// usage is what the nodes and their plugins have used so far.
type usage struct{ cpuSeconds, bytes, syncs float64 }

func (n *node) usage() (u usage, _ error) {
	for _, dir := range n.processes() {
		u.cpuSeconds += cpuSeconds(dir)
	}
	for _, each := range n.all() {
		response, err := http.Get("http://" + each.httpAddr + "/metrics")
		if err != nil {
			return u, err
		}
		page, err := io.ReadAll(response.Body)
		if err := errors.Join(err, response.Body.Close()); err != nil {
			return u, err
		}
		for name, sum := range map[string]*float64{"grainmill_disk_written_bytes_total": &u.bytes, "grainmill_disk_syncs_total": &u.syncs} {
			_, after, _ := strings.Cut(string(page), "\n"+name+" ")
			var figure float64
			if _, err := fmt.Sscan(after, &figure); err != nil {
				return u, fmt.Errorf("/metrics has no %s: %w", name, err)
			}
			*sum += figure
		}
	}
	return u, nil
}

// usageAtRest waits for followers and compactions to finish.
func (n *node) usageAtRest() (usage, error) {
	for before := (usage{bytes: -1}); ; time.Sleep(time.Second) {
		now, err := n.usage()
		if err != nil || now.bytes-before.bytes < 64<<10 && before.bytes >= 0 {
			return now, err
		}
		before = now
	}
}

// eventCost reports what one event of W2, appended and counted, costs the three nodes together.
func (b *bench) eventCost(shards, parts int) error {
	data, want, err := b.input("w2-%02d.bin", parts)
	if err != nil {
		return err
	}
	var (
		before, after usage
		nodes         []*node
		seconds       float64
		note          string
		flushed       float64 // as the nodes stop: more shards keep more in memtables, which would hide it
	)
	err = b.withCluster(benchApp, shards, func(n *node) (err error) {
		if before, err = n.usageAtRest(); err != nil {
			return err
		}
		if seconds, note, err = n.timed(func() error {
			return errors.Join(b.appendEvents(n.Topic("bench", "events"), data), n.Wait(b.ctx, "bench"))
		}); err != nil {
			return err
		}
		if after, err = n.usageAtRest(); err != nil {
			return err
		}
		nodes = n.all()
		for _, each := range nodes {
			flushed -= procField(fmt.Sprint("/proc/", each.cmd.Process.Pid), "io", "write_bytes:")
		}
		got, err := b.countSums(n.Table("bench", "counters"))
		return errors.Join(err, got.check(want))
	})
	if err != nil {
		return err
	}
	for _, n := range nodes {
		flushed += 512 * float64(n.cmd.ProcessState.SysUsage().(*syscall.Rusage).Oublock)
	}
	label, events := fmt.Sprintf("W2 x3 %d shards ", shards), float64(want.records)
	b.report(label+"events/s", events/seconds, note)
	b.report(label+"CPU µs/event", 1e6*(after.cpuSeconds-before.cpuSeconds)/events, "three servers and their plugins")
	b.report(label+"bytes/event", (after.bytes-before.bytes+flushed)/events, fmt.Sprintf("on three disks; %.0f of them as the nodes stop", flushed/events))
	b.report(label+"syncs/1000 events", 1000*(after.syncs-before.syncs)/events, "on three disks")
	return nil
}
