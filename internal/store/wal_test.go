package store

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
)

func numbered(n uint64) (key, value []byte) {
	key = binary.BigEndian.AppendUint64(nil, n)
	return key, bytes.Repeat([]byte{byte(n%255 + 1)}, int(1+n*7919%900))
}

// cut is a disk after a power cut, and the number of writes that had been acknowledged.
type cut struct {
	disk  *vfs.MemFS
	acked uint64
}

func TestSmallWritesSurvivePowerCuts(t *testing.T) {
	const writes = 3000 // enough for logs to be closed and reused
	var (
		mem, rng = vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 0))
		acked    atomic.Uint64
		mu       sync.Mutex
		cuts     []cut
		reused   bool
	)
	c := config(errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if !strings.HasSuffix(op.Path, ".log") {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		reused = reused || op.Kind == errorfs.OpReuseForWrite
		// Every rare step gets a cut, and some of the common ones.
		if common := op.Kind == errorfs.OpFileWrite || op.Kind == errorfs.OpFileSyncData; !common || rng.IntN(40) == 0 {
			before := acked.Load()
			cuts = append(cuts, cut{mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50 * rng.IntN(3), RNG: rng}), before})
		}
		return nil
	})))
	c.MemTableBytes = 256 << 10
	db, err := OpenLog("db", c)
	check(t, err)
	for n := range uint64(writes) {
		key, value := numbered(n)
		check(t, db.Set(key, value, pebble.Sync))
		if acked.Add(1) == 100 && !logEndsInZeros(t, mem) {
			t.Error("no zeros were written ahead")
		}
	}
	check(t, db.Close())
	if !reused || len(cuts) < 30 {
		t.Fatalf("%d cuts, and a log was reused: %t", len(cuts), reused)
	}
	for _, cut := range cuts {
		cut.check(t)
	}
}

func (c cut) check(t *testing.T) {
	db, err := OpenLog("db", config(c.disk))
	check(t, err)
	defer db.Close()
	it, err := db.NewIter(nil)
	check(t, err)
	defer it.Close()
	it.First()
	for n := range c.acked {
		if key, value := numbered(n); !it.Valid() || !bytes.Equal(it.Key(), key) || !bytes.Equal(it.Value(), value) {
			t.Fatalf("write %d of %d is lost", n, c.acked)
		}
		it.Next()
	}
}

func logEndsInZeros(t *testing.T, fs vfs.FS) bool {
	names, err := fs.List("db")
	check(t, err)
	for _, name := range names {
		if !strings.HasSuffix(name, ".log") {
			continue
		}
		f, err := fs.Open(fs.PathJoin("db", name))
		check(t, err)
		content, err := io.ReadAll(f)
		check(t, err)
		if check(t, f.Close()); bytes.HasSuffix(content, make([]byte, 64<<10)) {
			return true
		}
	}
	return false
}
