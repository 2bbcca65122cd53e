package grain

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/stack"
	"github.com/grainmill/grainmill/topic"
)

// An epoch is cut at once when someone waits for it or there is nothing else to do, and otherwise by
// age or size. A cut stops intake and lets brisk grains drain for a short time, so that it need not
// park them. The next epoch runs while this one commits.
const (
	epochBytes  = 32 << 20
	epochGrains = 128 << 10
	drainTime   = 50 * time.Millisecond
	urgentDrain = 2 * time.Millisecond
	// Rows that keep their time must be logged in order, which holds only if their tables drain.
	orderedDrain = 5 * time.Second
	// While only slow turns run, their results are gathered for this long.
	trickleAge = 10 * time.Millisecond
	// Other shards see nothing of an epoch until it commits.
	mailAge = 100 * time.Millisecond
)

func (t *Tuning) fill() {
	t.EpochAge = cmp.Or(t.EpochAge, 400*time.Millisecond)
	t.WindowBytes = cmp.Or(t.WindowBytes, 1<<20)
	t.ChunkBytes = cmp.Or(t.ChunkBytes, 16<<10)
	t.Crowd = cmp.Or(t.Crowd, epochGrains)
	t.WakePage = cmp.Or(t.WakePage, 16<<10)
}

type epochs struct {
	open, sealed  *epoch
	sequence      uint64
	drainingSince time.Time // zero unless a cut is due
	final         bool      // the last epoch has been cut
}

type epoch struct {
	writes    *pebble.Batch // all but the grains' cells
	grains    int           // touched
	worked    bool          // a grain has been touched, though it may have gone since
	cause     int64
	consumed  int       // bytes of messages
	bytes     int       // of changes and published events
	began     time.Time // when it was first seen to hold something
	moved     bool      // it must commit, even with no writes: a cursor has moved
	clocked   bool      // likewise: the log's clock must move
	mailed    bool      // likewise, for mail that it has sent or taken
	urgent    bool      // a caller waits for it
	published map[topic.Log]*outgoing
	mail      [][]byte // by shard: what is not yet in published
	metrics   readings
	calls     []*call
	after     []func() // run once it has committed
	parked    []*grain
	written   []*tableState
}

func newEpoch() *epoch { return &epoch{writes: new(pebble.Batch), cause: cell.Never} }

func (e *epoch) size() int { return e.bytes + e.writes.Len() }

// afterCommit runs f once all that has been done so far has committed.
func (d *Dispatcher) afterCommit(f func()) {
	d.open.after, d.open.moved, d.open.urgent = append(d.open.after, f), true, true
}

func (d *Dispatcher) dirty() bool {
	return d.open.worked || d.open.moved || d.open.mailed || d.open.clocked || !d.open.writes.Empty()
}

// openBytes is the size that the open epoch would have if it were cut now.
func (d *Dispatcher) openBytes() int {
	return d.open.size() + d.load[brisk].bytes + d.load[slow].bytes + d.load[blocked].bytes
}

func (d *Dispatcher) full() bool { return d.open.grains >= epochGrains || d.openBytes() >= epochBytes }

func (d *Dispatcher) admitting() bool { return d.drainingSince.IsZero() && !d.stopping && !d.full() }

// cutPatience returns how long it is until the open epoch's next step: to drain, or to be cut.
func (d *Dispatcher) cutPatience() time.Duration {
	if !d.drainingSince.IsZero() {
		limit := time.Duration(0)
		switch {
		case d.orderedWork() && d.open.size() < 4*epochBytes && !d.stopping:
			limit = orderedDrain
		case d.load[brisk].grains == 0:
		case d.open.urgent || len(d.held) > 0 || d.full():
			limit = urgentDrain
		default:
			limit = drainTime
		}
		return d.drainingSince.Add(limit).Sub(d.wall)
	}
	age := d.Tuning.EpochAge
	if d.open.mail != nil || len(d.forwarders) > 0 {
		age = min(age, mailAge)
	}
	switch {
	case d.open.urgent || len(d.held) > 0 || d.stopping || d.full():
		age = 0
	case d.load[brisk].grains > 0 || d.again:
	case d.load[slow].grains > 0:
		age = min(age, trickleAge)
	default:
		age = 0
	}
	return d.open.began.Add(age).Sub(d.wall)
}

func (d *Dispatcher) considerCut() {
	if d.stopping || d.nextWake(d.clock) <= d.now || d.wantedClock > d.clock {
		// A timer fires only once the log's clock has reached it: no earlier event can be on its way then.
		d.open.clocked = d.open.clocked || d.sealed == nil
	}
	if !d.dirty() {
		return
	}
	if d.open.began.IsZero() {
		d.open.began = d.wall
	}
	if d.sealed != nil || d.cutPatience() > 0 {
		return
	}
	if d.drainingSince.IsZero() {
		if d.drainingSince = d.wall; d.cutPatience() > 0 {
			return
		}
	}
	d.cut()
}

func (d *Dispatcher) cut() {
	e := d.open
	d.resizeWindow(e)
	d.sealIntake(e.writes)
	d.sealExchange(e.writes)
	for _, t := range d.tables {
		t.wakes.seal(e.writes, t.ID)
		t.saveSweep(e.writes)
		for _, g := range t.touched {
			g.touched = 0
			if d.park(g, e.writes); g.recorded {
				e.parked = append(e.parked, g)
			}
			d.release(g)
		}
		t.touched = t.touched[:0]
		if d.renewRoster(t); !t.Open.Empty() {
			t.Open, t.Sealed, e.written = t.Sealed, t.Open, append(e.written, t)
		}
	}
	d.sealCalls(e)
	d.sequence++
	d.open, d.sealed, d.drainingSince, d.final, d.again = newEpoch(), e, time.Time{}, d.stopping, true
	command := ledger.Epoch{App: d.App.ID, Tenure: d.tenure, Sequence: d.sequence}
	go func(now int64) {
		stack.Grow()
		d.committed <- d.commit(e, command, now)
	}(d.now)
}

// commit runs beside the dispatcher's goroutine. It reads only what that leaves alone until it returns:
// the sealed epoch, and its tables' sealed changes.
func (d *Dispatcher) commit(e *epoch, command ledger.Epoch, now int64) error {
	size := e.size()
	for log, out := range e.published {
		command.Publish, size = out.appendBatches(command.Publish, log), size-len(out.kept.bytes)-len(out.stamped.bytes)
	}
	sized := d.db.NewBatchWithSize(max(size, 256)) // growing by doubling would cost twice that
	defer sized.Close()
	if err := sized.Apply(e.writes, nil); err != nil {
		return err
	}
	command.Writes = sized
	for _, t := range e.written {
		t.Write(sized)
	}
	defer d.Metrics.Epochs.Since(time.Now())
	res, err := d.Shard.Propose(context.Background(), command.Command(now))
	if err == nil {
		err = res.Err
	}
	if err != nil {
		return fmt.Errorf("commit epoch %d: %w", command.Sequence, err)
	}
	return nil
}

// renewRoster may run only between commits.
func (d *Dispatcher) renewRoster(t *tableState) {
	fill := t.Roster.Renew(t.Table)
	if fill == nil {
		return
	}
	d.background.Go(func() {
		if err := fill(d.life, d.db); err != nil && d.life.Err() == nil { // reads go on without it
			d.Logger.Error("cannot scan a table", "app", d.App.Name, "table", t.spec.Name, "error", err)
		}
	})
}

func (d *Dispatcher) finishEpoch(err error) {
	e := d.sealed
	if d.sealed = nil; err != nil {
		d.fail(err)
		return
	}
	d.Metrics.merge(e.metrics)
	d.tally.handOver(d.Metrics)
	d.finishCalls(e)
	for _, f := range e.after {
		f()
	}
	for _, t := range e.written {
		t.Sealed.Reset()
	}
	for _, g := range e.parked {
		g.durable = g.parked
	}
	for _, g := range d.uncommitted {
		d.ready.push(g)
	}
	d.uncommitted = d.uncommitted[:0]
	for _, t := range d.tables {
		t.wakes.sealed = nil
	}
	d.finishIntake()
	d.finishExchange(e)
}
