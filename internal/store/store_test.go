package store

import (
	"encoding/binary"
	"log/slog"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/grainmill/grainmill/internal/testbed"
)

func config(fs vfs.FS) Config {
	return Config{FS: fs, Logger: slog.New(slog.DiscardHandler), MemTableBytes: 1 << 20}
}

var check = testbed.Check

func TestPowerCutWhileTheManifestChanges(t *testing.T) {
	mem, rng := vfs.NewCrashableMem(), rand.New(rand.NewPCG(1, 0))
	var disks []*vfs.MemFS
	fs := errorfs.Wrap(mem, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpRemove && strings.Contains(op.Path, "marker.manifest") {
			for range 30 {
				disks = append(disks, mem.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rng}))
			}
		}
		return nil
	}))
	for range 2 {
		db, err := OpenLog("db", config(fs))
		check(t, err)
		check(t, db.Set([]byte("k"), nil, pebble.Sync))
		check(t, db.Close())
	}
	if len(disks) == 0 {
		t.Fatal("the manifest never changed")
	}
	for _, disk := range disks {
		db, err := OpenLog("db", config(disk))
		check(t, err)
		check(t, db.Close())
	}
}

func TestEventBlocksAreWrittenOnce(t *testing.T) {
	var written atomic.Int64
	db, err := OpenState("db", config(countingFS{vfs.NewMem(), &written}))
	check(t, err)
	defer db.Close()
	const blocks = 500
	block := make([]byte, 64<<10)
	for i := range uint64(blocks) {
		check(t, db.Set(binary.BigEndian.AppendUint64([]byte{'e', byte(i % 3)}, i), block, pebble.NoSync))
		check(t, db.Set([]byte{'g', byte(i)}, []byte("cell"), pebble.NoSync))
	}
	check(t, db.Flush())
	check(t, db.Compact(t.Context(), []byte("a"), []byte("z"), false))
	if got, size := written.Load(), int64(blocks*len(block)); got < size || got > size*11/10 {
		t.Errorf("wrote %d bytes for %d", got, size)
	}
}

type countingFS struct {
	vfs.FS
	written *atomic.Int64
}

type countingFile struct {
	vfs.File
	written *atomic.Int64
}

func (fs countingFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := fs.FS.Create(name, category)
	return countingFile{file, fs.written}, err
}

func (f countingFile) Write(p []byte) (int, error) {
	f.written.Add(int64(len(p)))
	return f.File.Write(p)
}
