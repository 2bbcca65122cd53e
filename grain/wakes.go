package grain

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/tidwall/btree"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// wake is a grain's next time to be ticked.
type wake struct {
	due int64
	key string
}

func (w wake) compare(x wake) int {
	if w.due != x.due {
		return cmp.Compare(w.due, x.due)
	}
	return strings.Compare(w.key, x.key)
}

func (w wake) storedKey(table uint32) []byte {
	return append(cell.AppendOrdered(keys.Wakes.Of(table), w.due), w.key...)
}

// wakes is a table's index of wakes. It is on disk, and only its start is in memory, so timers cost
// memory only when they are next. A wake that comes and goes within an epoch is never written.
type wakes struct {
	soon         *btree.BTreeG[wake] // all before horizon that have not been ticked
	horizon      wake
	first        int64         // the earliest in soon, or Never
	open, sealed map[wake]bool // added or removed, and not yet on disk
}

func newWakes() wakes {
	less := func(a, b wake) bool { return a.compare(b) < 0 }
	return wakes{soon: btree.NewBTreeGOptions(less, btree.Options{NoLocks: true}), horizon: wake{due: math.MinInt64}, first: cell.Never}
}

// next returns a time before which the table has no wake. It is exact unless a page is yet to be loaded.
func (w *wakes) next() int64 { return min(w.first, w.horizon.due) }

func (w *wakes) findFirst() {
	w.first = cell.Never
	if first, ok := w.soon.Min(); ok {
		w.first = first.due
	}
}

func (w *wakes) change(entry wake, present bool) {
	if _, undoes := w.open[entry]; undoes {
		delete(w.open, entry)
	} else if w.open == nil {
		w.open = map[wake]bool{entry: present}
	} else {
		w.open[entry] = present
	}
	w.apply(entry, present)
}

func (w *wakes) apply(entry wake, present bool) {
	switch {
	case entry.compare(w.horizon) >= 0:
	case present:
		w.soon.Set(entry)
		w.first = min(w.first, entry.due)
	default:
		if _, was := w.soon.Delete(entry); was && entry.due == w.first {
			w.findFirst()
		}
	}
}

func (d *Dispatcher) moveWake(g *grain, from, to int64) {
	w := &g.table.wakes
	if from != cell.Never {
		w.change(wake{from, g.key}, false)
	}
	if to != cell.Never {
		w.change(wake{to, g.key}, true)
	}
	for w.soon.Len() > 4*d.Tuning.WakePage {
		w.horizon, _ = w.soon.PopMax()
	}
}

// loadPage moves the horizon on by a page.
func (w *wakes) loadPage(db pebble.Reader, table uint32, size int) error {
	from, bounds := w.horizon, keys.Wakes.Range(table)
	bounds.LowerBound, w.horizon = from.storedKey(table), wake{due: cell.Never}
	err := keys.Walk(db, bounds, func(key, _ []byte) bool {
		entry := wake{cell.Ordered(key[keys.PrefixSize:]), string(key[keys.PrefixSize+8:])}
		if w.soon.Len() >= size {
			w.horizon = entry
			return false
		}
		w.soon.Load(entry)
		return true
	})
	for _, changes := range []map[wake]bool{w.sealed, w.open} {
		for entry, present := range changes {
			if entry.compare(from) >= 0 {
				w.apply(entry, present)
			}
		}
	}
	w.findFirst()
	return err
}

func (w *wakes) seal(b *pebble.Batch, table uint32) {
	if len(w.open) == 0 {
		return
	}
	for _, entry := range slices.SortedFunc(maps.Keys(w.open), wake.compare) {
		if w.open[entry] {
			keys.Set(b, entry.storedKey(table), nil)
		} else {
			keys.Delete(b, entry.storedKey(table))
		}
	}
	w.sealed, w.open = w.open, nil
}

// wakeGrains ticks the grains whose wakes have come. It waits for what was admitted before to be run, so
// that after an outage an event that another table passes on still comes before the time-out.
func (d *Dispatcher) wakeGrains() {
	drained := d.load[brisk].grains == 0
	for _, g := range d.groups {
		if drained {
			g.settled = g.frontier
		}
		for _, t := range g.tables {
			d.wakeTable(t, g.settled, d.admitting() || g.ordered)
		}
		d.passProgress(g)
	}
}

func (d *Dispatcher) wakeTable(t *tableState, upTo int64, mayTick bool) {
	for w := &t.wakes; d.err == nil; {
		if w.first == cell.Never && w.horizon.due != cell.Never {
			if err := w.loadPage(d.db, t.ID, d.Tuning.WakePage); err != nil {
				d.fail(err)
			}
			continue
		}
		if w.first > upTo || !mayTick || !d.room() {
			return
		}
		entry, _ := w.soon.PopMin()
		w.findFirst()
		d.cause = entry.due
		d.tick(t, entry.key, upTo)
		d.cause = 0
	}
}

func (d *Dispatcher) tick(t *tableState, key string, at int64) {
	d.enqueueNew(t, key, &wire.Message{Kind: wire.KindTick, At: at, Time: at})
}

// nextWake returns the earliest of the tables' first wakes that is after a time.
func (d *Dispatcher) nextWake(after int64) int64 {
	next := cell.Never
	for _, g := range d.groups {
		for _, t := range g.tables {
			if due := t.wakes.next(); due > after {
				next = min(next, due)
			}
		}
	}
	return next
}
