package grain

import (
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/index"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

// grain is an active grain: one with messages, or with a record of its mailbox on disk. The dispatcher keeps
// nothing of the others, so the grains of even a large epoch stay in the processor's cache.
type grain struct {
	key   string
	table *tableState
	mailbox
	trouble  *trouble
	runner   *runner // where its job is, or where the next must go
	cause    int64
	jobBytes int
	counted  int // its bytes in load
	class    class
	place    place
	touched  int32 // its place in its table's list, counted from 1
}

// IndexName implements index.Named.
func (g *grain) IndexName() string { return g.key }

// place says who holds a grain. It is in one queue at most.
type place uint8

const (
	resting place = iota // it has no messages, or waits for a retry or for its chunk to commit
	queued
	running
)

// class says whether epochs and intake wait for a grain.
type class uint8

const (
	idle    class = iota // no messages
	brisk                // they wait for it, for a short time
	slow                 // its action is slow
	blocked              // its first message has failed
	classes
)

// load is what the grains of a class have in memory.
type load struct{ grains, bytes int }

type tableState struct {
	table.View
	spec    *app.Table
	grains  index.Index[*grain]
	group   *group
	runner  *runner  // for messages that name no action
	shared  bool     // its actions are in several runners, so none may cache its grains
	touched []*grain // whose mailboxes the open epoch has changed
	parked  int      // messages on disk
	wakes   wakes
	sweep   *sweep
}

type actionState struct {
	*app.Action
	runner *runner
	slow   bool
}

// activate returns the grain of a key, which need not outlive the call.
func (d *Dispatcher) activate(t *tableState, key string) *grain {
	g := t.grains.Find(key)
	if g == nil {
		g = d.spare.grain()
		g.key, g.table = strings.Clone(key), t
		t.grains.Add(g)
	}
	return g
}

func (d *Dispatcher) touch(g *grain) {
	d.takeCause(g)
	if d.open.worked = true; g.touched == 0 {
		g.table.touched = append(g.table.touched, g)
		g.touched = int32(len(g.table.touched))
		d.open.grains++
	}
}

// enqueue adds an encoded message to a grain's mailbox, or to the outbox for the grain's shard.
func (d *Dispatcher) enqueue(t *tableState, key, message string) {
	if shard := d.shardOf(key); shard != d.Home {
		d.mailMessage(shard, t.ID, key, message)
	} else {
		d.enqueueHere(t, key, message)
	}
}

func (d *Dispatcher) enqueueHere(t *tableState, key, message string) {
	g := d.activate(t, key)
	if cap(g.back)-len(g.back) < len(message) {
		g.back = d.spare.grow(g.back, len(message))
	}
	g.back = append(g.back, message...)
	d.touch(g)
	if g.class == idle {
		d.schedule(g)
		return
	}
	g.counted += len(message)
	d.load[g.class].bytes += len(message)
}

func (d *Dispatcher) enqueueNew(t *tableState, key string, m *wire.Message) {
	d.scratch = wire.AppendMessage(d.scratch[:0], m)
	d.enqueue(t, key, wire.View(d.scratch))
}

// schedule brings a resting grain's class up to date, and queues it if it can run.
func (d *Dispatcher) schedule(g *grain) {
	d.classify(g)
	if g.place == resting && g.class != idle && g.class != blocked {
		d.makeReady(g)
	}
}

func (d *Dispatcher) makeReady(g *grain) {
	g.place = queued
	d.ready.push(g)
}

// classify accounts for a grain after its mailbox or its action's speed has changed.
func (d *Dispatcher) classify(g *grain) {
	next := brisk
	switch {
	case g.empty():
		next = idle
	case g.trouble != nil && g.trouble.Attempts > 0:
		next = blocked
	case d.slowActions == 0:
	case len(g.front) == 0 && g.head < g.parked: // the next message is on disk
		next = min(max(g.class, brisk), slow)
	default:
		if a := d.actions[wire.MessageAction(g.first())]; a != nil && a.slow {
			next = slow
		}
	}
	d.count(g, -1)
	g.class, g.counted = next, g.unparkedBytes()
	d.count(g, 1)
}

func (d *Dispatcher) count(g *grain, sign int) {
	if g.class == idle {
		return
	}
	d.load[g.class].grains += sign
	d.load[g.class].bytes += sign * g.counted
	if g.class != blocked {
		g.table.group.working += sign
	}
}

// release forgets a grain that has nothing left.
func (d *Dispatcher) release(g *grain) {
	if g.class != idle || g.recorded {
		return
	}
	if t := g.table; g.touched > 0 {
		last := t.touched[len(t.touched)-1]
		t.touched[g.touched-1], last.touched = last, g.touched
		t.touched = t.touched[:len(t.touched)-1]
		d.open.grains--
	}
	g.table.grains.Remove(g)
	d.spare.keepGrain(g)
}

// queue is a FIFO of grains.
type queue struct {
	grains []*grain
	next   int
}

func (q *queue) len() int { return len(q.grains) - q.next }

func (q *queue) push(g *grain) {
	if q.next > len(q.grains)/2 {
		q.grains, q.next = q.grains[:copy(q.grains, q.grains[q.next:])], 0
	}
	q.grains = append(q.grains, g)
}

func (q *queue) pop() *grain {
	q.next++
	return q.grains[q.next-1]
}
