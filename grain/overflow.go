package grain

import (
	"fmt"

	"github.com/grainmill/grainmill/internal/limit"
)

// overflow bounds the grains that sends can make active, as when each turn sends to two new keys.
//
// A send never blocks, and a grain with messages takes memory even if they are parked. So once there is a
// crowd of them, sends go to the shard's outbox to itself, and come back as mail when there is room. They all
// take that way until it is empty, or a later send could overtake.
type overflow struct {
	own      *inlet
	spilling bool
}

func (d *Dispatcher) planOverflow() (err error) {
	d.own, err = d.connectShard(d.App.ID, d.Home, nil)
	d.mail, d.spilling = append(d.mail, d.own), true // until the first round has looked
	return err
}

// sendOn passes on a message from a turn.
func (d *Dispatcher) sendOn(t *tableState, key, message string) {
	waiting := d.load[slow].grains + d.load[blocked].grains
	if d.spilling = d.spilling || d.load[brisk].grains >= d.Tuning.Crowd || waiting >= limit.WaitingGrains+d.Tuning.Crowd; d.spilling {
		d.mailMessage(d.shardOf(key), t.ID, key, message)
	} else {
		d.enqueue(t, key, message)
	}
}

// readOverflow does for the shard's own outbox what a pull does for another's.
func (d *Dispatcher) readOverflow() {
	in, log := d.own, Outbox(d.App.ID, d.Home)
	d.markDone(d.outboxes[log], in.done)
	if !d.spilling || in.cursor.Buffered() > 0 {
		return
	}
	if end := d.Ledger.End(log).Offset; in.cursor.Supplied() < end {
		page, err := log.Fetch(d.db, in.cursor.Supplied(), end, d.Tuning.WindowBytes)
		if err != nil {
			d.fail(fmt.Errorf("read the sends that were put aside: %w", err))
		}
		in.cursor.Supply(page)
		d.again = true
		return
	}
	spilled := func(e *epoch) bool { return e != nil && e.mail != nil && e.mail[d.Home] != nil }
	d.spilling = spilled(d.open) || spilled(d.sealed)
}
