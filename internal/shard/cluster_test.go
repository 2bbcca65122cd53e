package shard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestFailover(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	proposeMany(t, m[0].Shard, "a", 3, 0)
	if _, err := m[1].Propose(t.Context(), []byte("x")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Propose on a follower: %v", err)
	}
	lead := m[0].lead()
	c.isolate(m[0])
	start := time.Now()
	if err := m[0].Barrier(bounded(t)); !errors.Is(err, ErrNotLeader) || lead.Err() == nil {
		t.Errorf("a leader that is cut off: Barrier %v, leadership %v", err, lead.Err())
	}
	proposeMany(t, c.leader(m[1], m[2]).Shard, "b", 3, 0)
	t.Log("writes resumed after", time.Since(start))
	c.isolate()
	if got := c.converge(m...); len(got) != 6 {
		t.Errorf("journal %q", got)
	}
}

// write proposes until stopped, and returns what was acknowledged.
func write(t *testing.T, pick func() *Shard[uint64], size int) (stop func() map[string]uint64) {
	ctx, cancel := context.WithCancel(t.Context())
	var mu sync.Mutex
	var writers sync.WaitGroup
	acked, refused := map[string]uint64{}, map[string]bool{}
	for w := range 2 {
		writers.Go(func() {
			pace := time.Tick(time.Millisecond)
			for i := 0; ctx.Err() == nil; i++ {
				<-pace
				name := fmt.Sprint(w, "/", i)
				n, err := pick().Propose(bounded(t), command(name, size))
				mu.Lock()
				if err == nil {
					acked[name] = n
				} else if !errors.Is(err, ErrUnknown) {
					refused[name] = true
				}
				mu.Unlock()
			}
		})
	}
	return func() map[string]uint64 {
		cancel()
		writers.Wait()
		for name := range refused {
			acked[name] = 0 // must be absent
		}
		return acked
	}
}

func TestLoneNodeTakesOnReplicasUnderLoad(t *testing.T) {
	t.Parallel()
	disk := vfs.NewMem()
	h, s := openAlone(t, Config{FS: disk, Dir: "data"})
	proposeMany(t, s, "alone", 100, 64<<10)
	check(t, h.Close())

	c, _ := newCluster(t, 1, Config{TrimBytes: 16 << 10})
	first := &member{c: c, disk: disk}
	first.start(Found)
	first.lead()
	stop := write(t, func() *Shard[uint64] { return first.Shard }, 1<<10)
	m := []*member{first, c.add(Join), c.add(Join)}
	for _, joiner := range m[1:] {
		check(t, first.AddVoter(bounded(t), joiner.name()))
		if sent := joiner.snapshots.Load(); sent != 1 {
			t.Errorf("%d snapshots were sent", sent)
		}
	}
	acked := stop()
	check(t, checkJournal(c.converge(m...), acked))
	want := []Member{{m[0].name(), true}, {m[1].name(), true}, {m[2].name(), true}}
	if got := m[2].Members(); !slices.Equal(got, want) {
		t.Errorf("members %v, want %v", got, want)
	}
}

func TestLargeEntriesReachAFollower(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	c.isolate(m[2])
	proposeMany(t, m[0].Shard, "large", 4, 3<<20)
	c.isolate()
	if got := c.converge(m...); len(got) != 4 || m[2].snapshots.Load() != 0 {
		t.Errorf("journal %q after %d snapshots", got, m[2].snapshots.Load())
	}
}

func TestSnapshotLeavesReadersTheirView(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	proposeMany(t, m[0].Shard, "old", 3, 0)
	old := c.converge(m...)
	// These stand for keys that the leader has since deleted.
	gone := [][]byte{{1}, []byte("f"), {0xff, 0xff}}
	for _, key := range gone {
		check(t, m[2].DB().Set(key, []byte("x"), pebble.NoSync))
	}
	view := m[2].DB().NewSnapshot()
	defer view.Close()
	c.isolate(m[2])
	proposeMany(t, m[0].Shard, "new", 3, 0)
	m[0].trimAll()
	c.isolate()
	c.converge(m...)
	if got := names(t, view); !slices.Equal(got, old) || m[2].machine.loads.Load() != 2 {
		t.Errorf("the view has %q after %d loads", got, m[2].machine.loads.Load())
	}
	for _, key := range gone {
		if value, err := get(m[2].DB(), key); value != nil || err != nil {
			t.Errorf("key %q outlived the snapshot: %v", key, err)
		}
	}
}

func TestHandoverLosesNoProposal(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	var leader atomic.Pointer[member]
	leader.Store(m[0])
	stop := write(t, func() *Shard[uint64] { return leader.Load().Shard }, 0)
	for i := range 10 {
		from := leader.Load()
		lead := from.lead()
		proposeMany(t, from.Shard, fmt.Sprint("turn", i, "-"), 20, 0)
		to := m[(i+1)%len(m)]
		check(t, from.TransferLeadership(bounded(t), to.name()))
		if lead.Err() == nil {
			t.Fatal("the old leadership goes on")
		}
		leader.Store(to)
	}
	acked := stop()
	check(t, checkJournal(c.converge(m...), acked))
}

func TestBarriersShareEntries(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	before := m[0].Status().LastIndex
	var readers, started sync.WaitGroup
	started.Add(200)
	c.setCut(func(_, _ *member) bool { started.Wait(); return false })
	for range 200 {
		readers.Go(func() {
			started.Done()
			if err := m[0].Barrier(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	readers.Wait()
	if entries := m[0].Status().LastIndex - before; entries == 0 || entries > 50 {
		t.Errorf("200 barriers took %d entries", entries)
	}
}

func TestRemoveAndAddAgain(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	proposeMany(t, m[0].Shard, "a", 3, 0)
	c.converge(m...)
	check(t, m[0].RemoveMember(bounded(t), m[2].name()))
	check(t, m[2].host.Remove(0))
	if ids, err := m[2].host.Shards(); len(ids) != 0 || err != nil {
		t.Errorf("shards %v, %v", ids, err)
	}
	m[2].stop()
	m[2].start(Found) // without Join, it still must not found a shard of its own
	if got := names(t, m[2].DB()); len(got) != 0 || len(m[2].Members()) != 0 {
		t.Errorf("a removed replica has %q and members %v", got, m[2].Members())
	}
	check(t, m[0].AddVoter(bounded(t), m[2].name()))
	if got := c.converge(m...); len(got) != 3 {
		t.Errorf("journal %q", got)
	}
}

func TestShardsShareAListener(t *testing.T) {
	t.Parallel()
	_, m := newCluster(t, 2, Config{})
	for id := uint32(1); id < 4; id++ {
		leader, err := Open(m[id%2].host, id, &journal{}, Found)
		check(t, err)
		follower, err := Open(m[1-id%2].host, id, &journal{}, Join)
		check(t, err)
		_, err = leader.Lead(bounded(t))
		check(t, err)
		check(t, leader.AddVoter(bounded(t), follower.host.ID()))
		name := fmt.Sprint("shard", id, "-")
		proposeMany(t, leader, name, 1, 0)
		eventually(t, "it is replicated", func() bool { return slices.Equal(names(t, follower.DB()), []string{name + "0"}) })
	}
	if ids, err := m[0].host.Shards(); !slices.Equal(ids, []uint32{0, 1, 2, 3}) || err != nil {
		t.Errorf("shards %v, %v", ids, err)
	}
}

func TestCallForAnotherNodeIsRefused(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 2, Config{})
	const former = "0123456789abcdef"
	c.mu.Lock()
	c.addresses[former] = c.addresses[m[1].name()]
	c.mu.Unlock()
	conn, err := m[0].host.dial(t.Context(), kindCalls, 0, former)
	check(t, err)
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("Read: %v", err)
	}
}

// Power cuts, one-way cuts and handovers, with a log so short that snapshots are common.
func TestRandomFaults(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(1, 0))
	c, m := newCluster(t, 3, Config{TrimBytes: 1 << 10, ElectionTimeout: 100 * time.Millisecond})
	var shards [3]atomic.Pointer[Shard[uint64]]
	for i := range m {
		shards[i].Store(m[i].Shard)
	}
	var turn atomic.Uint32
	stop := write(t, func() *Shard[uint64] { return shards[turn.Add(1)%3].Load() }, 1<<10)
	for range 20 {
		i := rng.IntN(3)
		victim, others := m[i], slices.Delete(slices.Clone(m), i, i+1)
		switch rng.IntN(4) {
		case 0:
			c.isolate(victim)
			disk := victim.disk.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(2), RNG: rng})
			victim.stop()
			victim.disk = disk
			victim.start(Found)
			shards[i].Store(victim.Shard)
		case 1:
			c.isolate(victim)
		case 2:
			c.setCut(func(from, _ *member) bool { return from == victim })
		case 3:
			c.isolate()
			others = m
			_ = c.leader(m...).TransferLeadership(bounded(t), victim.name()) // an election may overtake it
		}
		leader := c.leader(others...)
		goal := leader.machine.count.Load() + 30
		eventually(t, "writes go on", func() bool {
			return slices.ContainsFunc(others, func(m *member) bool { return m.machine.count.Load() >= goal })
		})
	}
	c.isolate()
	acked := stop()
	check(t, checkJournal(c.converge(m...), acked))
	t.Log("snapshots:", m[0].snapshots.Load()+m[1].snapshots.Load()+m[2].snapshots.Load())
}
