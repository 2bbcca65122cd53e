package store

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
)

// Garbage is worth a compaction from this size on, if it is also a quarter of the database. That bounds
// what is rewritten for each byte that comes back.
const leastGarbageBytes = 256 << 10

// Reclaim flushes a database and gives back the space of what was deleted, if that is worth the work, which
// it reports. Pebble compacts only as it is written to, so it would keep that space for as long as it is idle.
// If space is short any garbage is worth it. No compaction is begun that might not fit in what is free.
func Reclaim(ctx context.Context, db *pebble.DB, short bool, free func() int64) (worth bool, _ error) {
	if err := db.Flush(); err != nil {
		return false, err
	}
	levels, err := measuredTables(ctx, db)
	if err != nil {
		return false, err
	}
	m := db.Metrics()
	var (
		garbage  uint64
		deleters []pebble.SSTableInfo
	)
	// Pebble's estimates leave out what a table deletes in its own level, which in level 0 may be all of it.
	if slices.ContainsFunc(levels[0], func(t pebble.SSTableInfo) bool { return t.TableStats.NumDeletions > 0 }) {
		garbage = uint64(m.Levels[0].TablesSize) + m.Levels[0].EstimatedReferencesSize
	}
	for level, tables := range levels {
		for _, t := range tables {
			if covered := covered(t); covered > 0 || level == 0 && t.TableStats.NumDeletions > 0 {
				garbage, deleters = garbage+covered, append(deleters, t)
			}
		}
	}
	if garbage < leastGarbageBytes || !short && garbage < (m.Table.Local.LiveSize+m.BlobFiles.LiveSize)/4 {
		return false, nil
	}
	for _, t := range deleters {
		if rewritten(levels, t) > free()/2 {
			continue
		}
		if err := db.Compact(ctx, t.Smallest.UserKey, append(slices.Clone(t.Largest.UserKey), 0), false); err != nil {
			return false, err
		}
	}
	return true, nil
}

func covered(t pebble.SSTableInfo) uint64 {
	return t.TableStats.PointDeletionsBytesEstimate + t.TableStats.RangeDeletionsBytesEstimate
}

// rewritten estimates the output of a compaction over a table's keys. Blob files stay where they are.
func rewritten(levels [][]pebble.SSTableInfo, deleter pebble.SSTableInfo) (size int64) {
	for _, tables := range levels {
		for _, t := range tables {
			if bytes.Compare(t.Smallest.UserKey, deleter.Largest.UserKey) <= 0 && bytes.Compare(deleter.Smallest.UserKey, t.Largest.UserKey) <= 0 {
				size += int64(t.Size)
			}
		}
	}
	return size - int64(covered(deleter))
}

// measuredTables waits until Pebble has worked out, in the background, what each table deletes. Its metrics
// show no work pending while it is at it.
func measuredTables(ctx context.Context, db *pebble.DB) ([][]pebble.SSTableInfo, error) {
	for deadline := time.Now().Add(time.Minute); ; {
		levels, err := db.SSTables()
		if err != nil || time.Now().After(deadline) ||
			!slices.ContainsFunc(slices.Concat(levels...), func(t pebble.SSTableInfo) bool { return t.TableStats.NumEntries == 0 }) {
			return levels, err
		}
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
