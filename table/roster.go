package table

import (
	"cmp"
	"context"
	"hash/maphash"
	"slices"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
)

// Roster tells most new grains with one load. They are the dearest to read from Pebble, which must ask every level.
// It keeps a Bloom filter over a table's grains, and builds one only when reads in vain have cost as much as that will.
// The zero Roster knows nothing. It is safe for concurrent use.
type Roster struct {
	whole   atomic.Pointer[filter] // it has every stored grain
	filling atomic.Pointer[filter]
	misses  atomic.Int64 // reads in vain since the last filling ended
	tried   atomic.Int64 // the room of the last filter, if that was too small
}

type filter struct {
	words  []atomic.Uint64
	grains atomic.Int64 // about how many it has
}

const (
	grainsPerWord = 4       // then one new grain in a hundred seems to be stored
	mostGrains    = 1 << 24 // in 32 MiB
	leastMisses   = 4096
	// A read in vain costs about as much as scanning this many grains.
	grainsPerMiss = 16
)

// Renew starts on a larger filter if that pays, and then returns the function that fills it, which must be run.
// No Write may be under way or uncommitted, or its grains would be missed.
func (r *Roster) Renew(t Table) (fill func(context.Context, pebble.Reader) error) {
	grains, misses := r.tried.Load(), r.misses.Load()
	if f := r.whole.Load(); f != nil {
		grains = max(grains, f.grains.Load())
	}
	if r.filling.Load() != nil || misses < max(leastMisses, grains/grainsPerMiss) || grains >= mostGrains {
		return nil
	}
	room := min(4*max(grains, misses), mostGrains)
	f := &filter{words: make([]atomic.Uint64, room/grainsPerWord)}
	r.filling.Store(f)
	return func(ctx context.Context, db pebble.Reader) error {
		found := int64(0)
		err := t.Scan(db, Range{}, func(key string, _ *cell.Head) bool {
			f.add(key)
			found++
			return found <= room && ctx.Err() == nil
		})
		if err = cmp.Or(err, ctx.Err()); err == nil && found <= room {
			r.whole.Store(f)
			room = 0
		}
		r.tried.Store(room)
		r.misses.Store(0)
		r.filling.Store(nil)
		return err
	}
}

// enter adds the grains of changes that are about to commit.
func (r *Roster) enter(c *Changes) {
	filling := r.filling.Load() // first, as it becomes whole before it stops filling
	for _, f := range slices.Compact([]*filter{filling, r.whole.Load()}) {
		if f == nil {
			continue
		}
		for _, key := range c.heads.Keys() {
			f.add(key)
		}
	}
}

// lacks reports whether a grain is surely not stored.
func (r *Roster) lacks(key string) bool {
	f := r.whole.Load()
	if f == nil {
		return false
	}
	word, bits := f.locate(key)
	return word.Load()&bits != bits
}

var filterSeed = maphash.MakeSeed()

func (f *filter) locate(key string) (word *atomic.Uint64, bits uint64) {
	h := maphash.String(filterSeed, key)
	return &f.words[(h>>32)*uint64(len(f.words))>>32], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (f *filter) add(key string) {
	if word, bits := f.locate(key); word.Load()&bits != bits {
		word.Or(bits)
		f.grains.Add(1)
	}
}
