package test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
)

const spaceMB = 12

func noise(rng *rand.ChaCha8, size int) handler.Value {
	b := make([]byte, size)
	_, _ = rng.Read(b) // it cannot fail
	return handler.Bytes(b)
}

// diskMB returns the size of a directory's files. One that is deleted meanwhile counts as nothing.
func diskMB(t *testing.T, dir string) (mb float64) {
	t.Helper()
	check(t, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := entry.Info(); err == nil {
			mb += float64(info.Size()) / (1 << 20)
		}
		return nil
	}))
	return mb
}

func TestDiskSpaceComesBackOnAnIdleServer(t *testing.T) {
	t.Parallel()
	const definition = `
topics: [{topic_name: expiring, retention: 1h}]
tables: [{table_name: expiring, ttl: 1h}, {table_name: lasting}]
`
	// fill writes a megabyte, in pieces of 1 KiB.
	type fill func(r *rig, rng *rand.ChaCha8, mb int)
	grains := func(table string, w engine.Write) fill {
		return func(r *rig, rng *rand.ChaCha8, mb int) {
			writes := slices.Repeat([]engine.Write{w}, 1024)
			for i := range writes {
				if writes[i].Value = noise(rng, 1024); w.Op == wire.SetEntry {
					writes[i].MapKey = fmt.Sprint(mb, "/", i)
				} else {
					writes[i].Key = fmt.Sprint(mb, "/", i)
				}
			}
			r.write(table, writes...)
		}
	}
	expire := func(r *rig) { r.pass(2 * time.Hour) }
	for name, c := range map[string]struct {
		fill   fill
		remove func(*rig)
	}{
		"ttl":       {grains("expiring", engine.Write{Op: wire.SetValue}), expire},
		"delete":    {grains("lasting", engine.Write{Op: wire.SetEntry}), func(r *rig) { r.write("lasting", engine.Write{Op: wire.DeleteGrain}) }},
		"remove":    {grains("lasting", engine.Write{Op: wire.SetValue}), func(r *rig) { check(r.t, r.Remove(r.ctx, appName)) }},
		"retention": {func(r *rig, rng *rand.ChaCha8, _ int) { r.append("expiring", "k", noise(rng, 1<<20)) }, expire},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, rng := t.TempDir(), rand.NewChaCha8([32]byte{})
			// The write-ahead log keeps a few files of a memtable's size for reuse.
			r := newRig(t, definition, handler.Actions{}, engine.Config{FS: vfs.Default, Dir: dir, MemTableBytes: 256 << 10})
			for mb := range spaceMB {
				c.fill(r, rng, mb)
			}
			r.outage(0)
			if full := diskMB(t, dir); full < spaceMB {
				t.Fatalf("the data takes only %.1f MB", full)
			}
			c.remove(r)
			testbed.Eventually(t, "the space to come back", func() bool { return diskMB(t, dir) < spaceMB/4 })
		})
	}
}
