package shard

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

// crasher cuts the power at a chosen write: it keeps what the disk would hold,
// and what had been acknowledged by then.
type crasher struct {
	mem  *vfs.MemFS
	loss vfs.CrashCloneCfg
	left atomic.Int64 // writes until the cut

	mu    sync.Mutex
	acked map[string]uint64

	cut      chan struct{}
	disk     *vfs.MemFS
	promised map[string]uint64
}

func newCrasher(mem *vfs.MemFS, loss vfs.CrashCloneCfg, writes int, acked map[string]uint64) *crasher {
	c := &crasher{mem: mem, loss: loss, acked: acked, cut: make(chan struct{})}
	c.left.Store(int64(writes))
	return c
}

func (c *crasher) fs() vfs.FS {
	return errorfs.Wrap(c.mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && c.left.Add(-1) == 0 {
			c.mu.Lock()
			c.promised = maps.Clone(c.acked)
			c.mu.Unlock()
			c.disk = c.mem.CrashClone(c.loss)
			close(c.cut)
		}
		return nil
	}))
}

func (c *crasher) done() bool {
	select {
	case <-c.cut:
		return true
	default:
		return false
	}
}

// load proposes from several goroutines until the cut.
func (c *crasher) load(t *testing.T, s *Shard[uint64], round int) {
	var writers sync.WaitGroup
	ctx := bounded(t)
	for w := range 3 {
		writers.Go(func() {
			for i := 0; !c.done(); i++ {
				name := fmt.Sprint(round, "/", w, "/", i)
				n, err := s.Propose(ctx, command(name, 50<<(i%8)))
				if err != nil {
					t.Error(err)
					return
				}
				c.mu.Lock()
				c.acked[name] = n
				c.mu.Unlock()
			}
		})
	}
	writers.Wait()
}

func checkJournal(journal []string, acked map[string]uint64) error {
	place := map[string]uint64{}
	for i, name := range journal {
		if place[name] != 0 {
			return fmt.Errorf("%s was applied twice", name)
		}
		place[name] = uint64(i + 1)
	}
	for name, want := range acked {
		if place[name] != want {
			return fmt.Errorf("%s was acknowledged as number %d, but is number %d", name, want, place[name])
		}
	}
	return nil
}

// crashRounds crashes one node again and again: as it starts, commits, flushes and trims.
func crashRounds(t *testing.T, seed uint64, unsyncedPercent int, wrap func(vfs.FS) vfs.FS) (trimmed bool, err error) {
	rng := rand.New(rand.NewPCG(seed, 0))
	disk, acked := vfs.NewCrashableMem(), map[string]uint64{}
	for round := range 8 {
		loss := vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: rng}
		c := newCrasher(disk, loss, 1+rng.IntN(500), maps.Clone(acked))
		h, s := openAlone(t, Config{FS: wrap(c.fs()), Dir: "data", TrimBytes: 16 << 10, MemTableBytes: 256 << 10})
		if err := checkJournal(names(t, s.DB()), acked); err != nil {
			return trimmed, err
		}
		c.load(t, s, round)
		trimmed = trimmed || s.Status().FirstIndex > 1
		check(t, h.Close())
		<-c.cut
		disk, acked = c.disk, c.promised
	}
	return trimmed, nil
}

func TestCrashLosesAndDoublesNothing(t *testing.T) {
	for seed := range uint64(30) {
		trimmed, err := crashRounds(t, seed, int(seed%3)*40, func(fs vfs.FS) vfs.FS { return fs })
		if err != nil || !trimmed {
			t.Fatalf("seed %d: trimmed %v, error %v", seed, trimmed, err)
		}
	}
}

// unsyncedLog is a filesystem that skips the syncs of the write-ahead log.
type unsyncedLog struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func (fs unsyncedLog) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	if err == nil && strings.HasSuffix(name, ".log") {
		file = unsyncedFile{file}
	}
	return file, err
}

func TestCrashTestNoticesAMissingSync(t *testing.T) {
	for seed := range uint64(12) {
		if _, err := crashRounds(t, seed, 0, func(fs vfs.FS) vfs.FS { return unsyncedLog{fs} }); err != nil {
			t.Log(err)
			return
		}
	}
	t.Fatal("nothing was lost without syncs")
}

func TestFailedSyncStopsWithoutAcknowledging(t *testing.T) {
	var broken atomic.Bool
	fs := errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		if broken.Load() && (op.Kind == errorfs.OpFileSync || op.Kind == errorfs.OpFileSyncData) {
			return errors.New("disk on fire")
		}
		return nil
	}))
	stopped := make(chan error)
	h, err := OpenHost(Config{FS: fs, Dir: "data", Logger: quiet, Fatal: func(err error) {
		stopped <- err
		select {} // in place of the exit
	}})
	check(t, err)
	machine := &journal{}
	s, err := Open(h, 0, machine, Found)
	check(t, err)
	_, err = s.Lead(bounded(t))
	check(t, err)

	broken.Store(true)
	answered := make(chan error, 1)
	go func() {
		_, err := s.Propose(t.Context(), []byte("x"))
		answered <- err
	}()
	select {
	case err := <-answered:
		t.Fatalf("Propose returned %v", err)
	case err := <-stopped:
		if !strings.Contains(err.Error(), "disk on fire") || machine.count.Load() != 0 {
			t.Fatalf("stopped with %q after applying %d commands", err, machine.count.Load())
		}
	}
}
