package grain

import (
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// jobs is the grains on their way to the runners, and in them.
type jobs struct {
	ready       queue
	hungry      [2]queue // brisk and other grains whose next chunk waits for memory
	uncommitted []*grain // grains whose next chunk is in the sealed epoch
	loadedBytes int      // of parked fronts
	slots       []*grain // running grains
	freeSlots   []int
	slowActions int
	cause       int64 // of the messages that are being queued
	scratch     []byte
	results     [warm.Few]wire.Result
}

const (
	frameBytes   = 256 << 10
	jobBytes     = 256 << 10
	slowJobBytes = 1 << 10 // a slow job comes back after one turn, and the rest is sent again
	// Parked messages are read back up to a budget, of which slow and blocked grains cannot take the last part.
	loadBudget     = 96 << 20
	slowLoadBudget = 64 << 20
)

// dispatch gives a job to every grain that can take one.
func (d *Dispatcher) dispatch() {
	for _, r := range d.runners {
		r.elsewhere = r.session.OtherHasFloor()
		d.releaseHeld(r)
	}
	for d.ready.len() > 0 && d.err == nil {
		if g := d.ready.pop(); d.fillFront(g) {
			d.offer(g)
		}
	}
	for i, budget := range [...]int{loadBudget, slowLoadBudget} {
		for d.hungry[i].len() > 0 && d.loadedBytes < budget {
			g := d.hungry[i].pop()
			if d.loadFront(g); d.err != nil {
				return
			}
			d.classify(g)
			d.offer(g)
		}
	}
	for _, r := range d.runners {
		if r.flush(); r.flying == 0 && r.crasher == nil {
			r.session.YieldFloor()
		}
	}
	d.again = d.again || d.ready.len() > 0
}

// fillFront reports whether the grain has messages at its front. If not, it waits in another queue.
func (d *Dispatcher) fillFront(g *grain) bool {
	switch {
	case len(g.front) > 0:
		return true
	case !g.frontParked():
		g.front, g.frontBuffer, g.back = g.back, g.back, nil
		return true
	case g.head >= g.durable:
		d.uncommitted = append(d.uncommitted, g)
	case g.class == brisk:
		d.hungry[0].push(g)
	default:
		d.hungry[1].push(g)
	}
	return false
}

// offer sends the grain's job to its runner, unless the search for a crashing turn holds it back.
func (d *Dispatcher) offer(g *grain) {
	if d.starved && d.fast(g) {
		return
	}
	if g.runner == nil {
		g.runner = g.table.runner
		if g.table.shared {
			if a := d.actions[wire.MessageAction(g.first())]; a != nil {
				g.runner = a.runner
			}
		}
	}
	if (g.trouble != nil || g.runner.suspects > 0 || g.runner.elsewhere) && d.hold(g) {
		return
	}
	d.send(g)
}

func (d *Dispatcher) send(g *grain) {
	r, messages, most := g.runner, wire.View(g.front), jobBytes
	if g.class != brisk {
		if a := d.actions[wire.MessageAction(messages)]; a == nil || !a.Batch {
			most = slowJobBytes
		}
	}
	job := wire.Job{Slot: d.takeSlot(g), Table: g.table.ID, Key: g.key, Uncached: g.table.shared}
	if g.trouble != nil {
		if d.describeTrouble(g, &job); job.Single {
			most = 0
		}
	}
	g.jobBytes, g.place = wire.MessagePrefix(messages, most), running
	job.Messages = messages[:g.jobBytes]
	job.More = g.jobBytes < len(messages) || len(g.back) > 0 || g.head+uint64(g.jobBytes) < g.parked

	if r.frame == nil {
		size := min(d.load[brisk].bytes+32*d.ready.len(), frameBytes+frameBytes/8) + g.jobBytes + 64
		r.frame = wire.AppendBool(wire.AppendFixed(wire.NewFrame(wire.FrameJobs, r.session.ID, size), uint64(d.now)), d.Virtual)
	}
	if r.frame = wire.AppendJob(r.frame, &job); len(r.frame) >= frameBytes {
		r.flush()
	}
}

func (r *runner) flush() {
	r.session.Jobs.Store(int32(r.jobs))
	if r.frame != nil {
		r.session.Send(r.frame)
		r.frame = nil
	}
}

func (d *Dispatcher) takeSlot(g *grain) int {
	g.runner.jobs++
	if n := len(d.freeSlots); n > 0 {
		slot := d.freeSlots[n-1]
		d.slots[slot], d.freeSlots = g, d.freeSlots[:n-1]
		return slot
	}
	d.slots = append(d.slots, g)
	return len(d.slots) - 1
}

func (d *Dispatcher) freeSlot(slot int) {
	g := d.slots[slot]
	g.runner.jobs--
	d.slots[slot], d.freeSlots, g.place = nil, append(d.freeSlots, slot), resting
	if g.trouble != nil {
		g.runner.landed(g)
	}
}
