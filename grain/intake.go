package grain

import (
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// intake moves events from topics to mailboxes. It admits a slice whenever brisk grains have less than a
// window of messages, so the sends that one slice causes run before the next is read.
type intake struct {
	sources []*source
	groups  []*group
	logs    []topic.Log // of each source
	ends    []topic.End // of those logs at the start of this round
	clock   int64       // the log's clock as of those ends
	staged  staged
	window  int // bytes
	turn    int // the group that is served first
}

// A wider window puts more messages in each job, which then share its costs. But a call waits behind the window, and
// its epoch parks the rest. So the window widens only while nobody calls, to what the runners take in windowTime.
const (
	windowTime = 100 * time.Millisecond
	widest     = 4 // times Tuning.WindowBytes
)

func (d *Dispatcher) resizeWindow(e *epoch) {
	d.window = d.Tuning.WindowBytes
	if age := d.wall.Sub(e.began); age > windowTime && len(e.calls) == 0 {
		d.window = min(max(int(float64(e.consumed)*windowTime.Seconds()/age.Seconds()), d.window), widest*d.window)
	}
}

func (d *Dispatcher) room() bool {
	return !d.starved && d.load[brisk].bytes < d.window && d.load[brisk].grains < d.Tuning.Crowd &&
		d.load[slow].grains+d.load[blocked].grains < limit.WaitingGrains
}

func (d *Dispatcher) admitEvents() {
	if began := d.open.began; !began.IsZero() && d.wall.Sub(began) > d.Tuning.EpochAge-windowTime/2 {
		d.window = d.Tuning.WindowBytes // so that it drains soon after the cut is due
	}
	// Each group gets a share, and they take turns at being first, so that one backlog starves no other.
	share := d.window / 4
	d.turn++
	for i := range d.groups {
		if g := d.groups[(d.turn+i)%len(d.groups)]; len(g.sources) > 0 {
			if d.room() {
				d.admitGroup(g, share)
			} else {
				d.admitGroup(g, 0)
			}
		}
	}
	// A table that subscribes to nothing hears of events through other tables, so its timers wait for all.
	slowest := d.clock
	for _, g := range d.groups {
		if len(g.sources) > 0 {
			slowest = min(slowest, g.frontier)
		}
	}
	for _, g := range d.groups {
		if len(g.sources) == 0 {
			g.frontier = max(g.frontier, slowest)
		}
	}
}

// admitGroup admits about budget bytes of the group's events in order of time, and moves its frontier.
func (d *Dispatcher) admitGroup(g *group, budget int) {
	for spent := 0; d.err == nil; {
		// first has the earliest event, and no other source can have one before limit.
		var first *source
		at, limit := cell.Never, cell.Never
		for _, s := range g.sources {
			switch e := d.peek(s); {
			case e == nil:
				limit = min(limit, d.completeUpTo(s))
			case e.At < at:
				first, at, limit = s, e.At, min(limit, at)
			default:
				limit = min(limit, e.At)
			}
		}
		g.frontier = max(g.frontier, min(at, limit))
		if first == nil || at > limit {
			return
		}
		if spent >= budget {
			d.again = d.again || budget > 0
			return
		}
		for e := d.peek(first); e != nil && e.At <= limit && spent < budget; e = d.peek(first) {
			spent += d.admit(first, e)
			first.cursor.Advance()
		}
		d.enqueueStaged(first.table)
		d.open.moved = true
	}
}

// admit sends an event to its grain, and returns the size of the message.
func (d *Dispatcher) admit(s *source, e *wire.Event) int {
	m := wire.Message{
		Kind: wire.KindEvent, Action: s.action, ID: s.id.Child(s.cursor.Offset()), At: e.At, Time: e.Time,
		Payload: e.Payload, Headers: e.Headers, Expired: e.Expired,
	}
	key := e.Key
	if !s.sameKey {
		var ok bool
		m.Key, m.HasKey = e.Key, true
		if key, ok = d.route(s, &m); !ok {
			return len(d.scratch)
		}
	}
	return d.stage(s.table, key, &m)
}

// route returns the key of a re-keyed event's grain. One that has none becomes a dead letter.
func (d *Dispatcher) route(s *source, m *wire.Message) (key string, ok bool) {
	key, err := s.grainOf(m.Key, m.Payload)
	if err != nil {
		d.buryUnrouted(s, m, "cannot route the event: "+err.Error())
	}
	return key, err == nil
}

func (d *Dispatcher) caughtUp() bool {
	return !slices.ContainsFunc(d.sources, func(s *source) bool { return s.cursor.Offset() < d.ends[s.index].Offset }) &&
		!slices.ContainsFunc(d.inlets, func(in *inlet) bool { return in.cursor.Offset() < in.cursor.Supplied() })
}

func (d *Dispatcher) sealIntake(b *pebble.Batch) {
	for _, s := range d.sources {
		if offset := s.cursor.Offset(); offset != s.saved {
			WriteCursor(b, s.ID, offset)
			s.saved = offset
		}
	}
	for _, g := range d.groups {
		if g.sealedRows, g.openRows = g.openRows, false; g.ordered && !g.unfinished() {
			g.sealedProgress = g.frontier
		}
		g.settled = g.frontier
	}
}

func (d *Dispatcher) finishIntake() {
	for _, g := range d.groups {
		g.progress, g.sealedRows = max(g.progress, g.sealedProgress), false
	}
}
