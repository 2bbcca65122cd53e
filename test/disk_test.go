package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/space"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
)

// smallDisk has a size, of which its own files and others take some. Its reserve is half of that size.
type smallDisk struct {
	vfs.FS
	size   int64
	others atomic.Int64
}

func newSmallDisk(mb int64) *smallDisk { return &smallDisk{FS: vfs.NewMem(), size: mb << 20} }

func (d *smallDisk) used(path string) (bytes int64) {
	if info, err := d.Stat(path); err == nil && !info.IsDir() {
		return info.Size()
	}
	names, _ := d.List(path) // it may just have been deleted
	for _, name := range names {
		bytes += d.used(d.PathJoin(path, name))
	}
	return bytes
}

func (d *smallDisk) GetDiskUsage(path string) (vfs.DiskUsage, error) {
	return vfs.DiskUsage{TotalBytes: uint64(d.size), AvailBytes: uint64(max(0, d.size-d.others.Load()-d.used(path)))}, nil
}

// fillTo has others take or give back space, until the engine finds its disk at a level.
func (d *smallDisk) fillTo(t *testing.T, e *engine.Engine, level space.Level) {
	t.Helper()
	d.others.Store(d.size - d.size*3/4>>level)
	testbed.Eventually(t, "the disk's level", func() bool { return e.Node().Disk().Level() == level })
}

func wantFull(t *testing.T, err error, parts ...string) {
	t.Helper()
	if fault.ClassOf(err) != fault.Full {
		t.Fatalf("the error is %v, want a full disk", err)
	}
	wantText(t, err.Error(), append(parts, "nearly full")...)
}

const diskApp = `
topics: [{topic_name: in}, {topic_name: expiring, retention: 1h}]
tables:
  - table_name: plain
  - table_name: t
    action_handlers: [{type: go, actions: [{action_name: "on", subscriptions: [{subscription_name: s, topic_name: in}]}]}]
`

func TestFullDiskRefusesWritesButNotReadsOrRepeats(t *testing.T) {
	t.Parallel()
	for _, shards := range []uint32{1, 3} {
		disk := newSmallDisk(100)
		r := newRig(t, diskApp, handler.Actions{"on": note}, engine.Config{FS: disk, Shards: shards})
		attempts := func(id string) []error {
			_, appendErr := r.Append(r.ctx, appName, "in", id, pack("k", handler.Text(id)))
			r.pass(0)
			_, callErr := r.Invoke(r.ctx, engine.Call{App: appName, Table: "t", Key: "k", Action: "on", ID: id, Payload: handler.Text(id)})
			return []error{appendErr, callErr, r.Write(r.ctx, appName, "plain", id, []engine.Write{{Key: id, Value: handler.Int(1)}})}
		}
		equal(t, "the errors with room", attempts("a"), make([]error, 3))
		disk.fillTo(t, r.Engine, space.Low)
		for _, err := range attempts("b") {
			wantFull(t, err, "nothing was stored")
		}
		equal(t, "the errors of repeats", attempts("a"), make([]error, 3))
		wantText(t, strings.Join(r.pass(0).Problems, ""), "nearly full")

		disk.fillTo(t, r.Engine, space.Critical)
		r.outage(0)
		equal(t, "what is stored", []string{r.payloads("in"), r.log("t", "k"), r.keys("plain")}, []string{"a", "a a", "a"})
		r.write("plain", engine.Write{Key: "a", Op: wire.DeleteGrain})

		disk.fillTo(t, r.Engine, space.Ample)
		equal(t, "the errors with room again", attempts("b"), make([]error, 3))
		equal(t, "what is stored", []string{r.payloads("in"), r.log("t", "k"), r.keys("plain")}, []string{"a b", "a a b b", "b"})
	}
}

func TestTurnsStopShortOfFillingTheDisk(t *testing.T) {
	t.Parallel()
	const turns, size = 1500, 1 << 10
	disk := newSmallDisk(1000)
	var turnsRun atomic.Int64
	r := newRig(t, diskApp, handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) {
		if turnsRun.Add(1) == 100 {
			disk.others.Store(1000<<20 - 100<<20)
		}
		time.Sleep(100 * time.Microsecond)
		g.List("log").Append(handler.Bytes(make([]byte, size)))
		if g.List("log").Len() < turns {
			g.Send("t", "k", "on", m.Payload)
		}
	})}, engine.Config{FS: disk})
	r.append("in", "k", none)
	_, err := r.Wait(r.ctx, appName)
	wantFull(t, err, "turns wait")

	// Each write takes the dispatcher through some rounds, in which a turn that was free to run would.
	idle := func() int64 {
		for range 20 {
			r.write("plain", engine.Write{Key: "k", Op: wire.DeleteGrain})
		}
		return turnsRun.Load()
	}
	if stopped := idle(); idle() != stopped || stopped >= turns {
		t.Fatalf("the turns went on, from %d to %d", stopped, turnsRun.Load())
	}
	disk.others.Store(0)
	testbed.Eventually(t, "the turns to go on", func() bool { _, err := r.Wait(r.ctx, appName); return err == nil })
	equal(t, "the items", len(r.items("t", "k", "log")), turns)
}

func TestFullDiskRecoversByDeleting(t *testing.T) {
	t.Parallel()
	const mb = 1 << 20
	entry := func(r *rig, i int, v handler.Value) error {
		return r.Write(r.ctx, appName, "plain", "", []engine.Write{{Key: "k", Op: wire.SetEntry, Map: "m", MapKey: fmt.Sprint(i), Value: v}})
	}
	for name, c := range map[string]struct {
		fill   func(r *rig, i int, v handler.Value) error
		remove func(*rig)
	}{
		"retention": {func(r *rig, _ int, v handler.Value) error {
			_, err := r.Append(r.ctx, appName, "expiring", "", pack("k", v))
			return err
		}, func(r *rig) { r.pass(2 * time.Hour) }},
		"delete": {entry, func(r *rig) { r.write("plain", engine.Write{Key: "k", Op: wire.DeleteGrain}) }},
		"remove": {entry, func(r *rig) { check(r.t, r.Remove(r.ctx, appName)); check(r.t, r.deploy(diskApp)) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			disk, rng := newSmallDisk(200), rand.NewChaCha8([32]byte{})
			r := newRig(t, diskApp, handler.Actions{"on": note}, engine.Config{FS: disk, MemTableBytes: 256 << 10})
			for i := range 8 {
				check(t, c.fill(r, i, noise(rng, mb)))
			}
			r.outage(0)
			testbed.Eventually(t, "the log to be trimmed", func() bool { return disk.used("data") < 10*mb })
			disk.others.Store(96 * mb) // which leaves room for half of the data above the reserve
			testbed.Eventually(t, "the disk to be full", func() bool { return r.Node().Disk().Level() == space.Low })
			wantFull(t, c.fill(r, 0, handler.Int(1)))
			c.remove(r)
			testbed.Eventually(t, "writes to be taken", func() bool { return c.fill(r, 0, handler.Int(1)) == nil })
		})
	}
}

func TestFullFollowerIsNamedAndSpared(t *testing.T) {
	alone(t) // it makes a cluster of its own
	t.Parallel()
	member := func(disk *smallDisk) engine.Config {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		return engine.Config{FS: disk, Dir: "data", Peer: port, PeerAddr: port.Addr().String(), Shards: 1}
	}
	actions, disk := handler.Actions{"on": note}, newSmallDisk(100)
	r := newRig(t, diskApp, actions, member(newSmallDisk(100)))
	var follower *engine.Engine
	for _, config := range []engine.Config{member(newSmallDisk(100)), member(disk)} {
		config.Logger, config.Linked, config.Clock = quiet, actions.Program(), r.clock.Load
		config.Join = func(ctx context.Context, m catalog.Member) (peer.Roster, error) { return r.Node().Add(ctx, m) }
		e, err := engine.Open(config)
		check(t, err)
		t.Cleanup(func() { check(t, e.Close()) })
		follower = e
	}
	testbed.Eventually(t, "three replicas", func() bool { return len(r.Node().Status(r.ctx, true).Shards[0].Voters) == 3 })
	appendOne := func() error { _, err := r.Append(r.ctx, appName, "expiring", "", pack("k", none)); return err }

	disk.fillTo(t, follower, space.Exhausted)
	testbed.Eventually(t, "a refusal", func() bool { return appendOne() != nil })
	wantFull(t, appendOne(), string(follower.Node().ID()))
	before := disk.used("data")
	for i := range 400 { // deletes still commit, on the other two, and their ids come to 100 KB
		check(t, r.Write(r.ctx, appName, "plain", fmt.Sprintf("%250d", i), []engine.Write{{Key: "k", Op: wire.DeleteGrain}}))
	}
	if grown := disk.used("data") - before; grown > 50<<10 {
		t.Fatalf("the full follower took %d bytes", grown)
	}
	disk.fillTo(t, follower, space.Ample)
	testbed.Eventually(t, "appends to be taken", func() bool { return appendOne() == nil })
	check(t, r.Close()) // the others need the follower for a majority
	_, err := follower.Append(r.ctx, appName, "expiring", "", pack("k", none))
	check(t, err)
}
