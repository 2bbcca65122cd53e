package grain

import (
	"context"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Peers reaches the same version of the app on each shard, this one included.
type Peers interface {
	// Pull calls Dispatcher.Serve on a shard.
	Pull(ctx context.Context, shard uint32, p Pull) (Pulled, error)
	// Page answers a read from a shard's committed state.
	Page(ctx context.Context, shard uint32, q wire.Read) ([]byte, error)
}

// exchange is what passes between shards.
//
// An outbox is a log like a topic's, and the receiver subscribes to it: it commits its cursor in the same
// epoch as the effects, and the sender trims behind that cursor. So delivery is exactly once and in order,
// whichever side fails, with no transaction across shards.
//
// The app has an outbox to each other shard for mail: sends and publishes. A scattered subscription has one
// to every shard for its events. Their receivers merge them by time, which keeps windows and timers right,
// so these outboxes also tell their progress. An idle shard makes progress only by a commit, and only when
// another says that it waits for it.
type exchange struct {
	outboxes             map[topic.Log]*outbox
	pullers              []*puller
	pullNews             bool
	nextTrim             int64
	inlets               []*inlet
	mail                 []*inlet // those of the app
	mailTurn             int
	squeezed, unsqueezed []byte // scratch for mail
	forwarders           []*forwarder
	wantedClock          int64 // the log's clock must reach this
}

func (d *Dispatcher) shardOf(key string) uint32 { return keyhash.Shard(key, d.Shards) }

func (d *Dispatcher) planExchange() error {
	d.nextTrim, d.outboxes = cell.Never, map[topic.Log]*outbox{}
	if err := d.planOverflow(); err != nil || d.Shards <= 1 {
		return err
	}
	for shard := range d.Shards {
		if shard == d.Home {
			continue
		}
		in, err := d.connectShard(d.App.ID, shard, nil)
		if err != nil {
			return err
		}
		d.mail = append(d.mail, in)
	}
	for _, s := range d.sources {
		if !s.Scattered {
			continue
		}
		f, g := &forwarder{source: s}, s.table.group
		d.forwarders = append(d.forwarders, f)
		g.sources = slices.DeleteFunc(g.sources, func(x *source) bool { return x == s })
		for shard := range d.Shards {
			in, err := d.connectShard(s.ID, shard, f)
			if err != nil {
				return err
			}
			forwarded := *s
			forwarded.inlet, forwarded.cursor, forwarded.writer = in, in.cursor, nil
			forwarded.id = wire.IDOf(d.App.Seed, fmt.Sprint("subscription ", s.ID, " from ", shard, " to ", d.Home))
			g.sources = append(g.sources, &forwarded)
		}
	}
	return nil
}

// connectShard sets up both directions between this shard and another, for an app or a subscription.
func (d *Dispatcher) connectShard(owner, shard uint32, f *forwarder) (*inlet, error) {
	d.outboxes[Outbox(owner, shard)] = &outbox{forwarder: f, causes: []causeMark{{0, d.Ledger.End(Outbox(owner, shard)).Offset}}}
	offset, err := ReadCursor(d.db, keys.Pair(owner, shard))
	in := &inlet{owner: owner, shard: shard, cursor: Outbox(owner, d.Home).Cursor(offset), saved: offset, done: offset}
	d.inlets = append(d.inlets, in)
	return in, err
}

func (d *Dispatcher) exchangeRound() {
	if d.readOverflow(); d.Shards > 1 {
		d.spreadWants()
		for _, in := range d.inlets {
			if in != d.own {
				d.pull(in)
			}
		}
		d.answerPullers()
	}
	if d.now >= d.nextTrim && d.admitting() {
		d.trimOutboxes()
	}
}

// spreadWants passes each wait for progress back to the inputs that it depends on.
func (d *Dispatcher) spreadWants() {
	for _, f := range d.forwarders {
		if f.writer != nil {
			f.writer.wanted = max(f.writer.wanted, f.wanted)
		} else {
			d.wantedClock = max(d.wantedClock, f.wanted)
		}
	}
	everywhere := int64(0)
	for _, g := range d.groups {
		if g.wanted < d.now && slices.ContainsFunc(g.tables, func(t *tableState) bool { return t.wakes.next() <= d.now && t.wakes.next() > g.wanted }) {
			g.wanted = d.now
		}
		if len(g.sources) == 0 {
			everywhere = max(everywhere, g.wanted)
		}
	}
	for _, g := range d.groups {
		g.wanted = max(g.wanted, everywhere)
		for _, s := range g.sources {
			if s.inlet != nil {
				g.wanted = max(g.wanted, s.inlet.latest)
			}
		}
		for _, s := range g.sources {
			if s.inlet != nil {
				s.inlet.wanted = g.wanted
			} else {
				d.wantedClock = max(d.wantedClock, g.wanted)
			}
		}
	}
	d.now = max(d.now, d.wantedClock) // the clock of the shard that waits may be ahead
}

func (d *Dispatcher) sealExchange(b *pebble.Batch) {
	for shard := range d.open.mail {
		d.closeMail(uint32(shard))
	}
	for _, in := range d.inlets {
		if offset := in.cursor.Offset(); offset != in.saved {
			WriteCursor(b, keys.Pair(in.owner, in.shard), offset)
			in.saved = offset
		}
	}
	for _, f := range d.forwarders {
		f.sealedOutput, f.openOutput, f.sealedReached = f.openOutput, false, f.reached
	}
}

func (d *Dispatcher) finishExchange(e *epoch) {
	for log := range e.published {
		if o := d.outboxes[log]; o != nil && o.forwarder == nil {
			o.noteCause(e.cause, d.Ledger.End(log).Offset)
		}
	}
	d.pullNews = true
	for _, in := range d.inlets {
		in.done = in.saved
	}
	for _, f := range d.forwarders {
		f.progress, f.sealedOutput = max(f.progress, f.sealedReached), false
	}
}

// traffic leaves out the mail that stems from timers due after a time.
func (d *Dispatcher) traffic(owner uint32, upTo int64) Traffic {
	t := Traffic{Sent: make([]uint64, d.Shards), Taken: make([]uint64, d.Shards)}
	for _, in := range d.inlets {
		if in.owner != owner {
			continue
		}
		t.Sent[in.shard], t.Taken[in.shard] = d.Ledger.End(Outbox(owner, in.shard)).Offset, in.cursor.Offset()
		if owner == d.App.ID {
			t.Sent[in.shard] = d.outboxes[Outbox(owner, in.shard)].endOfCause(upTo)
		}
	}
	return t
}
