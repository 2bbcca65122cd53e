package shard

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/hashicorp/raft"
)

// sideDoor returns a transport from one member that no cut affects.
func (m *member) sideDoor() *raft.NetworkTransport {
	c := m.c
	direct := &Host{config: Config{Network: &Network{Dial: c.dial}}}
	ctx := c.t.Context()
	return newStreams(ctx, m.name(), func(to NodeID) (net.Conn, error) { return direct.dial(ctx, kindCalls, 0, to) }).transport(quiet)
}

func (m *member) server() (raft.ServerID, raft.ServerAddress) {
	return raft.ServerID(m.name()), raft.ServerAddress(m.name())
}

// hashicorp/raft#695: a leader that is deposed by a heartbeat alone must not
// store a proposal under the new term.
func TestDeposedLeaderStoresNothing(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	c.isolate(m[0])
	m[1].elect()
	proposeMany(t, m[1].Shard, "new", 1, 0)

	n := m[1].node.Load()
	id, address := m[0].server()
	heartbeat := &raft.AppendEntriesRequest{RPCHeader: n.header(), Term: n.raft.CurrentTerm(), Leader: []byte(n.id)}
	check(t, m[1].sideDoor().AppendEntries(id, address, heartbeat, &raft.AppendEntriesResponse{}))
	before := m[0].Status()
	if _, err := m[0].Propose(bounded(t), []byte("stale")); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Propose: %v", err)
	}
	if after := m[0].Status(); after.LastIndex != before.LastIndex {
		t.Errorf("the deposed leader stored an entry in term %d", after.LastTerm)
	}
	c.isolate()
	if got := c.converge(m...); !slices.Equal(got, []string{"new0"}) {
		t.Errorf("journal %q", got)
	}
}

// Doing without the fast path must not cost the leader its place when the
// followers' disks stall.
func TestStalledDisksDeposeNobody(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 1, Config{})
	var stalled atomic.Bool
	for range 2 {
		f := &member{c: c, disk: vfs.NewMem(), wrap: func(fs vfs.FS) vfs.FS {
			return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
				if op.Kind == errorfs.OpFileSyncData && stalled.Load() {
					time.Sleep(2 * m[0].host.config.ElectionTimeout)
				}
				return nil
			}))
		}}
		f.start(Join)
		check(t, m[0].AddVoter(bounded(t), f.name()))
	}
	lead := m[0].lead()
	stalled.Store(true)
	proposeMany(t, m[0].Shard, "slow", 1, 0)
	stalled.Store(false)
	check(t, lead.Err())
}

// hashicorp/raft#696: failed handovers to a hung follower must leave the leader
// able to work, also when it leads again later.
func TestHandoversToAHungFollower(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	hang := make(chan struct{})
	release := sync.OnceFunc(func() { close(hang) })
	defer release()
	c.setCut(func(from, to *member) bool {
		if from == m[0] && to == m[1] {
			<-hang
		}
		return false
	})
	proposeMany(t, m[0].Shard, "a", 3, 0)
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), m[0].host.config.ElectionTimeout*11/10)
		if err := m[0].TransferLeadership(ctx, m[1].name()); err == nil {
			t.Fatal("a hung follower took over")
		}
		cancel()
	}
	proposeMany(t, m[0].Shard, "b", 1, 0)
	check(t, m[0].TransferLeadership(bounded(t), m[2].name()))
	release()
	m[2].lead()
	check(t, m[2].TransferLeadership(bounded(t), m[0].name()))
	m[0].lead()
	proposeMany(t, m[0].Shard, "c", 1, 0)
	if got := c.converge(m...); len(got) != 5 {
		t.Errorf("journal %q", got)
	}
}

// growStaleTail has a leader that is cut off store entries that never commit.
func growStaleTail(t *testing.T, m *member, count int) {
	goal := m.Status().LastIndex + uint64(count)
	for range count {
		go func() {
			if _, err := m.Propose(t.Context(), []byte("stale")); err == nil {
				t.Error("a leader without a majority committed")
			}
		}()
	}
	eventually(t, "the tail is stored", func() bool { return m.Status().LastIndex == goal })
}

func checkNothingStale(t *testing.T, journal []string, want int) {
	t.Helper()
	if len(journal) != want || slices.Contains(journal, "stale") {
		t.Errorf("want %d commands, none stale: %q", want, journal)
	}
}

// hashicorp/raft#697: one snapshot must do, wherever a conflicting tail ends, and
// the tail must not be served to others later.
func TestSnapshotReplacesAConflictingTail(t *testing.T) {
	t.Parallel()
	// The new leader adds a no-op, a barrier and ten commands before its snapshot.
	for name, tail := range map[string]int{"before": 5, "at": 12, "past": 100} {
		t.Run(name, func(t *testing.T) {
			c, m := newCluster(t, 3, Config{})
			c.isolate(m[0])
			growStaleTail(t, m[0], tail)
			m[1].elect()
			proposeMany(t, m[1].Shard, "new", 10, 0)
			m[1].trimAll()
			c.isolate()
			eventually(t, "the snapshot is installed", func() bool { return m[0].machine.count.Load() == 10 })
			proposeMany(t, m[1].Shard, "more", 3, 0)
			checkNothingStale(t, c.converge(m...), 13)
			if sent := m[0].snapshots.Load(); sent != 1 {
				t.Errorf("%d snapshots were sent", sent)
			}

			check(t, m[1].TransferLeadership(bounded(t), m[0].name()))
			late := c.add(Join)
			check(t, m[0].AddVoter(bounded(t), late.name()))
			checkNothingStale(t, c.converge(m[0], late), 13)
		})
	}
}

// A snapshot that arrives late must take back neither state nor acknowledged
// entries, and nor may entries that the follower has already trimmed trip it.
func TestLateMessagesChangeNothing(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	proposeMany(t, m[0].Shard, "a", 5, 0)
	at, data, err := snapshotStore{m[0].db}.Open("")
	check(t, err)
	defer data.Close()
	size, err := data.(*image).start(t.Context())
	check(t, err)
	proposeMany(t, m[0].Shard, "b", 5, 0)
	want := c.converge(m...)
	m[1].trimAll()
	before := m[1].Status()

	n, door := m[0].node.Load(), m[0].sideDoor()
	id, address := m[1].server()
	var installed raft.InstallSnapshotResponse
	check(t, door.InstallSnapshot(id, address, &raft.InstallSnapshotRequest{
		RPCHeader: n.header(), Term: n.raft.CurrentTerm(), LastLogIndex: at.Index, LastLogTerm: at.Term, Size: size,
	}, &installed, data))
	var next raft.Log
	check(t, m[0].log.GetLog(at.Index+1, &next))
	var appended raft.AppendEntriesResponse
	check(t, door.AppendEntries(id, address, &raft.AppendEntriesRequest{
		RPCHeader: n.header(), Term: n.raft.CurrentTerm(), PrevLogEntry: at.Index, PrevLogTerm: at.Term, Entries: []*raft.Log{&next},
	}, &appended))
	if after := m[1].Status(); !installed.Success || !appended.Success || after != before || !slices.Equal(names(t, m[1].DB()), want) {
		t.Errorf("installed %v, appended %v, status %+v, was %+v", installed.Success, appended.Success, after, before)
	}
}

// A follower loses power at one write after another while a snapshot replaces
// its state and its conflicting tail.
func TestCrashWhileInstallingASnapshot(t *testing.T) {
	t.Parallel()
	c, m := newCluster(t, 3, Config{})
	proposeMany(t, m[0].Shard, "old", 2, 0)
	old := c.converge(m...)
	c.isolate(m[0])
	growStaleTail(t, m[0], 50)
	m[0].stop()
	m[1].elect()
	proposeMany(t, m[1].Shard, "new", 20, 100<<10) // two tables
	m[1].trimAll()
	want := names(t, m[1].DB())

	var mu sync.Mutex
	var disks []*vfs.MemFS
	m[0].wrap = func(fs vfs.FS) vfs.FS {
		return errorfs.Wrap(fs, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileWrite && m[0].snapshots.Load() > 0 {
				mu.Lock()
				defer mu.Unlock()
				disks = append(disks, m[0].disk.CrashClone(vfs.CrashCloneCfg{}))
			}
			return nil
		}))
	}
	m[0].start(Found)
	c.isolate()
	c.converge(m...)
	m[0].stop()

	seen := map[string]int{}
	for i, disk := range disks {
		h, err := OpenHost(Config{FS: disk, Dir: "data", Logger: quiet})
		check(t, err)
		s, err := Open(h, 0, &journal{}, Found)
		check(t, err)
		switch got, status := names(t, s.DB()), s.Status(); {
		case slices.Equal(got, old):
			seen["old"]++
		case slices.Equal(got, want) && status.LastTerm == m[1].Status().LastTerm:
			seen["new"]++
		default:
			t.Errorf("crash %d left %+v with %s", i, status, strings.Join(got, " "))
		}
		check(t, h.Close())
	}
	if len(seen) != 2 {
		t.Errorf("the crashes did not span the swap: %v", seen)
	}
}
