package grain

import (
	"context"
	"slices"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

// Request is a client's call, or its writes, to the grains of one table.
type Request struct {
	ID      string // for messages
	Receipt string // the id in its scope: a request with the same one joins this one
	Hash    uint64 // of its body
	Table   uint32
	Parts   []Part
	// ReadOnly says that a repeat does no harm, so its reply is not kept.
	ReadOnly bool
	// MustRepeat has a new request answered with ErrNoRepeat.
	MustRepeat bool
}

// Part is one message of a request. The dispatcher gives it its id, times and caller.
type Part struct {
	Key     string
	Message wire.Message
}

// Reply is how a request ended.
type Reply struct {
	Outcome wire.Outcome
	Value   value.Value
}

// calls is the requests that are under way. The epoch that first parks or runs one records it, as
// pending or with its outcome, so a retry finds it whatever has happened since, and runs nothing again.
type calls struct {
	arrived    []*attempt
	held       []*attempt // behind a timer that is due
	byReceipt  map[string]*call
	anyPending bool // there may be a record of a pending call on disk
}

type call struct {
	receipt   string
	hash      uint64
	remaining int // parts that have yet to be answered
	reply     Reply
	attempts  []*attempt
	recorded  bool // as pending
	touched   bool // it is in the open epoch's list
	readOnly  bool
	sealed    bool // it is in the sealed epoch's list
}

// attempt is a client waiting for a request.
type attempt struct {
	*Request
	reply     func(Reply, error)
	heldUntil int64
	gone      bool
}

// Submit runs a request, or joins an earlier one with the same receipt, and returns once its outcome has
// committed. If ctx ends first the request may still take effect.
func (d *Dispatcher) Submit(ctx context.Context, r *Request) (Reply, error) {
	a := &attempt{Request: r}
	reply, err := ask(ctx, d, func(reply func(Reply, error)) { a.reply, d.arrived = reply, append(d.arrived, a) })
	if err != nil && ctx.Err() != nil {
		_ = d.post(context.Background(), func() { d.leave(a) }) // a dispatcher that has ended keeps nothing
	}
	return reply, err
}

func (d *Dispatcher) leave(a *attempt) {
	a.gone = true
	if c := d.byReceipt[a.Receipt]; c != nil {
		c.attempts = slices.DeleteFunc(c.attempts, func(x *attempt) bool { return x == a })
		d.forgetIfUnwatched(c)
	}
}

func (d *Dispatcher) forgetIfUnwatched(c *call) {
	if len(c.attempts) == 0 && !c.touched && !c.sealed {
		delete(d.byReceipt, c.receipt)
	}
}

func (d *Dispatcher) pendingKey(receipt string) []byte {
	return append(keys.Pending.Of(d.App.ID), receipt...)
}

func (d *Dispatcher) loadCalls() error {
	return keys.Walk(d.db, keys.Pending.Range(d.App.ID), func(_, _ []byte) bool {
		d.anyPending = true
		return false
	})
}

// findCall returns the call that is under way with a receipt, or nil.
func (d *Dispatcher) findCall(receipt string) *call {
	if c := d.byReceipt[receipt]; c != nil || !d.anyPending {
		return c
	}
	stored, err := keys.Get(d.db, d.pendingKey(receipt))
	if err != nil {
		d.fail(err)
	}
	if stored == "" {
		return nil
	}
	r := wire.NewReader(stored)
	c := &call{receipt: string(wire.Bytes(receipt)), hash: r.Fixed(), remaining: r.Int(), recorded: true}
	d.byReceipt[c.receipt] = c
	return c
}

func (d *Dispatcher) admitCalls() {
	d.held = slices.DeleteFunc(d.held, func(a *attempt) bool {
		if d.tables[a.Table].wakes.next() <= a.heldUntil {
			return a.gone
		}
		d.admitCall(a)
		return true
	})
	n := 0
	for ; n < len(d.arrived) && !d.full(); n++ {
		if a := d.arrived[n]; !d.holdForTimer(a) {
			d.admitCall(a)
		}
	}
	d.arrived = slices.Delete(d.arrived, 0, n)
}

// holdForTimer keeps a call from overtaking its grain's timer, if that is due but has not been ticked.
func (d *Dispatcher) holdForTimer(a *attempt) bool {
	t := d.tables[a.Table]
	if t.wakes.next() > d.now || a.Parts[0].Message.Kind != wire.KindSend || d.starved && (a.MustRepeat || a.ReadOnly) {
		return false
	}
	pager := table.NewPager(d.db)
	defer pager.Close()
	head, err := pager.Head(&t.View, a.Parts[0].Key)
	if err != nil {
		d.fail(err)
	}
	if head.Wake > d.now {
		return false
	}
	a.heldUntil, d.held = head.Wake, append(d.held, a)
	return true
}

func (d *Dispatcher) admitCall(a *attempt) {
	if a.gone {
		return
	}
	if c := d.findCall(a.Receipt); c != nil {
		if c.hash == a.Hash {
			c.attempts = append(c.attempts, a)
		} else {
			a.reply(Reply{}, receipt.Conflict(a.ID))
			d.forgetIfUnwatched(c)
		}
		return
	}
	switch first, found, err := receipt.Find(d.db, d.now, a.Receipt); {
	case err != nil || d.err != nil:
		d.fail(err)
	case found && first.Hash != a.Hash:
		a.reply(Reply{}, receipt.Conflict(a.ID))
	case found:
		a.reply(Reply{first.Outcome, first.Value}, nil)
	case a.MustRepeat:
		a.reply(Reply{}, ErrNoRepeat)
	default:
		c := &call{receipt: a.Receipt, hash: a.Hash, remaining: len(a.Parts), attempts: []*attempt{a}, readOnly: a.ReadOnly}
		d.byReceipt[c.receipt] = c
		d.touchCall(c)
		t, id, caller := d.tables[a.Table], wire.IDOf(d.App.Seed, a.Receipt), wire.ClientCaller(a.Receipt)
		for i := range a.Parts {
			m := a.Parts[i].Message
			m.ID, m.At, m.Time, m.Caller = id.Child(uint64(i)), d.now, d.now, caller
			d.enqueueNew(t, a.Parts[i].Key, &m)
		}
	}
}

func (d *Dispatcher) touchCall(c *call) {
	if !c.touched {
		c.touched, d.open.calls = true, append(d.open.calls, c)
	}
}

func (d *Dispatcher) takeReply(receipt string, outcome wire.Outcome, v value.Value) {
	c := d.findCall(receipt)
	if c == nil {
		return
	}
	d.touchCall(c)
	if c.remaining--; c.remaining == 0 {
		c.reply = Reply{outcome, value.Clone(v)}
		d.open.bytes += value.Size(v)
		d.open.urgent = d.open.urgent || len(c.attempts) > 0
	}
}

func (d *Dispatcher) sealCalls(e *epoch) {
	for _, c := range e.calls {
		c.touched, c.sealed = false, true
		if c.remaining > 0 {
			keys.Set(e.writes, d.pendingKey(c.receipt), wire.AppendUint(wire.AppendFixed(nil, c.hash), uint64(c.remaining)))
			c.recorded, d.anyPending = true, true
			continue
		}
		if c.recorded {
			keys.Delete(e.writes, d.pendingKey(c.receipt))
		}
		if c.reply.Outcome != wire.Failed && !c.readOnly { // a failure left no trace, so its id may be used again
			receipt.Put(e.writes, d.now, c.receipt, receipt.Receipt{Hash: c.hash, Outcome: c.reply.Outcome, Value: c.reply.Value})
		}
	}
}

func (d *Dispatcher) finishCalls(e *epoch) {
	for _, c := range e.calls {
		if c.sealed = false; c.remaining == 0 && !c.touched {
			for _, a := range c.attempts {
				a.reply(c.reply, nil)
			}
			c.attempts = nil
		}
		d.forgetIfUnwatched(c)
	}
}
