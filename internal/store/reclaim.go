package store

import (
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
func Reclaim(ctx context.Context, db *pebble.DB) (worth bool, _ error) {
	if err := db.Flush(); err != nil {
		return false, err
	}
	m := db.Metrics()
	for ; !m.Table.InitialStatsCollectionComplete || m.Table.PendingStatsCollectionCount > 0; m = db.Metrics() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	levels, err := db.SSTables()
	if err != nil {
		return false, err
	}
	var (
		garbage  uint64
		deleters []pebble.SSTableInfo
	)
	for _, tables := range levels {
		for _, t := range tables {
			if covered := t.TableStats.PointDeletionsBytesEstimate + t.TableStats.RangeDeletionsBytesEstimate; covered > 0 {
				garbage, deleters = garbage+covered, append(deleters, t)
			}
		}
	}
	if garbage < max(leastGarbageBytes, (m.Table.Local.LiveSize+m.BlobFiles.LiveSize)/4) {
		return false, nil
	}
	for _, t := range deleters {
		if err := db.Compact(ctx, t.Smallest.UserKey, append(slices.Clone(t.Largest.UserKey), 0), false); err != nil {
			return false, err
		}
	}
	return true, nil
}
