// Package store opens Pebble databases with Grainmill's options.
//
// Both kinds of database take large values in key order: Raft entries in one,
// event blocks in the other. Such values are written once, uncompressed, to
// blob files, and compactions move only the references to them.
package store

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// format is pinned because an upgrade cannot be undone.
const format = pebble.FormatValueSeparation

// blobBytes is the size from which a value is kept out of the tables.
const blobBytes = 2 << 10

// Config holds what every database needs. Only Fatal may be left out.
type Config struct {
	FS     vfs.FS
	Logger *slog.Logger
	// Cache holds blocks. Pebble also charges memtables to it.
	Cache *pebble.Cache
	// MemTableBytes is the size to which a memtable grows under load.
	MemTableBytes int64
	// Fatal hears of a storage fault. The process exits when it returns.
	Fatal func(error)
	// ReadOnly opens a database that exists, and leaves its files as they are.
	ReadOnly bool
}

// OpenLog opens a database for Raft logs. Its write-ahead log is on.
func OpenLog(dir string, c Config) (*pebble.DB, error) {
	// Entries die young and in order, so reclaiming part of a blob file never pays.
	o := c.options(1)
	o.FS = zeroingFS{o.FS}
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return open(dir, o)
}

// OpenState opens a database for a shard's state. It has no write-ahead log:
// commit with pebble.NoSync, and only what was flushed survives, even a Close.
func OpenState(dir string, c Config) (*pebble.DB, error) {
	o := c.options(0.3)
	o.DisableWAL = true
	// Keys are scattered, so each compaction of level 0 rewrites all of the next level. Let a dozen flushes
	// share that cost; their filters keep reads cheap meanwhile.
	o.L0CompactionThreshold, o.L0StopWritesThreshold = 24, 96
	o.Experimental.SpanPolicyFunc = stateSpans
	o.Levels[0].FilterPolicy = bloom.FilterPolicy(10)
	o.ApplyCompressionSettings(func() pebble.DBCompressionSettings {
		// Blob files are written by flushes, so they take level 0's setting.
		settings := pebble.DBCompressionFastest
		settings.Levels[0] = sstable.NoCompression
		return settings
	})
	return open(dir, o)
}

// TableOptions returns the options for a table that a state database will ingest.
func TableOptions() sstable.WriterOptions {
	return sstable.WriterOptions{
		TableFormat:  format.MaxTableFormat(),
		Compression:  sstable.NoCompression,
		FilterPolicy: bloom.FilterPolicy(10),
	}
}

// stateSpans keeps event blocks ('e') in tables of their own, which the churn of
// other keys never rewrites, and keeps grain cells ('g') next to their keys.
func stateSpans(start []byte) (pebble.SpanPolicy, []byte, error) {
	for _, end := range []string{"e", "f", "g"} {
		if string(start) < end {
			return pebble.SpanPolicy{}, []byte(end), nil
		}
	}
	if string(start) < "h" {
		return pebble.SpanPolicy{ValueStoragePolicy: pebble.ValueStorageLowReadLatency}, []byte("h"), nil
	}
	return pebble.SpanPolicy{}, nil, nil
}

func (c Config) options(blobGarbageRatio float64) *pebble.Options {
	o := &pebble.Options{
		FS:                          orderedFS{&blobCheckingFS{c.FS, c.Stop}},
		Cache:                       c.Cache,
		ReadOnly:                    c.ReadOnly,
		Logger:                      logger{c},
		EventListener:               &pebble.EventListener{BackgroundError: c.backgroundError},
		FormatMajorVersion:          format,
		MemTableSize:                uint64(c.MemTableBytes),
		MemTableStopWritesThreshold: 4,
		L0StopWritesThreshold:       24,
		CompactionConcurrencyRange:  func() (int, int) { return 1, 2 },
	}
	o.Experimental.ValueSeparationPolicy = func() pebble.ValueSeparationPolicy {
		return pebble.ValueSeparationPolicy{
			Enabled:     true,
			MinimumSize: blobBytes,
			// Pebble's estimate of depth grows with every compaction, even where
			// keys are sequential. Any limit would have it rewrite all blobs.
			MaxBlobReferenceDepth: math.MaxInt32,
			RewriteMinimumAge:     5 * time.Minute,
			TargetGarbageRatio:    blobGarbageRatio,
		}
	}
	return o
}

func open(dir string, o *pebble.Options) (*pebble.DB, error) {
	if err := checkMarker(o.FS, dir); err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	db, err := pebble.Open(dir, o)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", dir, err)
	}
	if err := countBlobFiles(db, o.FS, dir); err != nil {
		return nil, errors.Join(fmt.Errorf("open %s: %w", dir, err), db.Close())
	}
	return db, nil
}
