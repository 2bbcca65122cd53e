package grain

import (
	"math"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
	"github.com/grainmill/grainmill/topic"
)

const upkeepMillis = 1000

// upkeep does the work that no message asks for.
func (d *Dispatcher) upkeep() {
	for _, g := range d.groups {
		for _, t := range g.tables {
			if t.sweep != nil && !t.sweep.done && d.room() {
				d.sweepOn(t)
			}
		}
	}
	if d.now >= d.nextUpkeep {
		d.applyRetention()
	}
}

// applyRetention trims topics. The trim commits with the cursors that allow it.
func (d *Dispatcher) applyRetention() {
	d.nextUpkeep = cell.Never
	for _, spec := range d.App.Topics {
		if spec.RetentionAge == 0 && spec.RetentionBytes == 0 {
			continue
		}
		d.nextUpkeep = d.now + upkeepMillis
		log := topic.Log(spec.ID)
		end := d.Ledger.End(log)
		keep := topic.Retention{Before: math.MinInt64, Bytes: spec.RetentionBytes, Needed: end.Offset}
		if spec.RetentionAge > 0 {
			keep.Before = d.now - spec.RetentionAge.Milliseconds()
		}
		for _, s := range d.sources {
			if s.Topic == spec.Name {
				keep.Needed = min(keep.Needed, s.cursor.Offset())
			}
		}
		from, known := d.trimmedUpTo[log]
		var err error
		if !known {
			from, err = log.First(d.db, end)
		}
		if err == nil {
			d.trimmedUpTo[log], err = log.Trim(d.db, d.open.writes, end, from, keep)
		}
		if err != nil {
			d.fail(err)
		}
	}
}

// sweep ticks every grain of a table once after its ttl has changed, so that each works out its wake anew.
type sweep struct {
	from        string // the next key
	done, saved bool
}

const sweepGrains = 2048

func (d *Dispatcher) loadSweeps() error {
	for _, t := range d.tables {
		stored, err := keys.Get(d.db, keys.Progress.Of(t.ID))
		if err != nil {
			return err
		}
		r := wire.NewReader(stored)
		switch ttl, done := time.Duration(r.Uint()), r.Bool(); {
		case ttl != t.spec.TTL:
			t.sweep = &sweep{done: t.spec.TTL == 0} // old wakes clear themselves as they come
			d.open.moved = true
		case ttl > 0 && !done:
			t.sweep = &sweep{from: r.Rest(), saved: true}
		}
	}
	return nil
}

func (d *Dispatcher) sweepOn(t *tableState) {
	s, n := t.sweep, 0
	s.done, s.saved, d.open.moved, d.again = true, false, true, true
	err := t.Scan(d.db, table.Range{From: s.from}, func(key string, _ *cell.Head) bool {
		if n++; n > sweepGrains {
			s.from, s.done = key, false
		} else {
			d.tick(t, key, t.group.settled)
		}
		return s.done
	})
	if err != nil {
		d.fail(err)
	}
}

func (t *tableState) saveSweep(b *pebble.Batch) {
	if s := t.sweep; s != nil && !s.saved {
		keys.Set(b, keys.Progress.Of(t.ID), append(wire.AppendBool(wire.AppendUint(nil, uint64(t.spec.TTL)), s.done), s.from...))
		if s.saved = true; s.done {
			t.sweep = nil
		}
	}
}
