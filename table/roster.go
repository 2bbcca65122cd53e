package table

import (
	"context"
	"hash/maphash"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
)

// Roster is a Bloom filter over a table's grains. A new grain is the dearest to read from Pebble, which must
// ask every level, and the roster tells most of them with one load. It is safe for concurrent use.
//
// It has every stored grain once Fill has ended, provided that each Write since before Fill began was given it.
type Roster struct {
	words         []atomic.Uint64
	grains        atomic.Int64 // about how many it has
	ended, filled atomic.Bool
}

const (
	grainsPerWord = 4       // then one new grain in a hundred seems to be stored
	mostGrains    = 1 << 24 // in 32 MiB
	leastMisses   = 4096
	// A read in vain costs about as much as scanning this many grains.
	grainsPerMiss = 16
)

// Outgrow returns an empty roster with room to grow, if this many reads in vain have cost as much as filling it
// would. Otherwise it returns nil. r is nil if the table has none so far.
func (r *Roster) Outgrow(misses int) *Roster {
	grains := 0
	if r != nil {
		if !r.ended.Load() {
			return nil
		}
		grains = int(r.grains.Load())
	}
	if misses < max(leastMisses, grains/grainsPerMiss) || grains > mostGrains {
		return nil
	}
	return &Roster{words: make([]atomic.Uint64, min(4*max(grains, misses), mostGrains)/grainsPerWord)}
}

// Fill enters the table's stored grains. It gives up if they are too many, and the roster then tells nothing.
func (r *Roster) Fill(ctx context.Context, db pebble.Reader, t Table) error {
	room := int64(len(r.words)) * grainsPerWord
	whole := true
	err := t.Scan(db, Range{}, func(key string, _ *cell.Head) bool {
		r.add(key)
		whole = r.grains.Load() <= room && ctx.Err() == nil
		return whole
	})
	r.filled.Store(whole && err == nil)
	r.ended.Store(true)
	return err
}

var rosterSeed = maphash.MakeSeed()

func (r *Roster) locate(key string) (word *atomic.Uint64, bits uint64) {
	h := maphash.String(rosterSeed, key)
	return &r.words[(h>>32)*uint64(len(r.words))>>32], 1<<(h&63) | 1<<(h>>6&63) | 1<<(h>>12&63) | 1<<(h>>18&63)
}

func (r *Roster) add(key string) {
	if word, bits := r.locate(key); word.Load()&bits != bits {
		word.Or(bits)
		r.grains.Add(1)
	}
}

// lacks reports whether a grain is surely not stored.
func (r *Roster) lacks(key string) bool {
	if r == nil || !r.filled.Load() {
		return false
	}
	word, bits := r.locate(key)
	return word.Load()&bits != bits
}
