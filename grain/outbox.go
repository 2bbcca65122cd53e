package grain

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// pullPatience is how long a pull waits for news. Its successor brings the receiver's cursor.
const pullPatience = 5 * time.Second

// Outbox returns the log in which an app or a subscription keeps what is for a shard.
func Outbox(owner, to uint32) topic.Log { return topic.Log(keys.Pair(owner, to)) }

type outbox struct {
	forwarder     *forwarder // nil for mail
	done, trimmed uint64
	causes        []causeMark // of mail that is not yet done; both fields ascend
}

// Pull asks for what an outbox holds from an offset on.
type Pull struct {
	Outbox    topic.Log
	Offset    uint64
	Done      uint64 // the receiver has committed all before this offset
	Known     int64  // the progress that it has heard of
	Wanted    int64  // and that which it waits for
	PageBytes int
}

// Pulled answers a Pull. No later event has a time before Progress.
type Pulled struct {
	topic.Page
	Progress int64
}

type puller struct {
	Pull
	ctx   context.Context
	reply func(reach, error)
}

// reach is an outbox's end, with its progress as of then.
type reach struct {
	end      uint64
	progress int64
}

// Serve answers once the outbox has events, or progress that is wanted, or else after a few seconds.
func (d *Dispatcher) Serve(ctx context.Context, p Pull) (Pulled, error) {
	patient, cancel := context.WithTimeout(ctx, pullPatience)
	defer cancel()
	now, err := ask(patient, d, func(reply func(reach, error)) { d.addPuller(&puller{p, patient, reply}) })
	if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		return Pulled{}, nil
	} else if err != nil {
		return Pulled{}, err
	}
	page, err := p.Outbox.Fetch(d.db, p.Offset, now.end, p.PageBytes)
	if page.UpTo < now.end {
		return Pulled{Page: page}, err
	}
	return Pulled{page, now.progress}, err
}

func (d *Dispatcher) addPuller(p *puller) {
	o := d.outboxes[p.Outbox]
	if o == nil {
		p.reply(reach{}, fault.ErrStale)
		return
	}
	d.markDone(o, p.Done)
	if o.forwarder != nil {
		o.forwarder.wanted = max(o.forwarder.wanted, p.Wanted)
	}
	d.pullers = append(d.pullers, p)
	d.pullNews = true
}

// answerPullers looks at the pullers only when there may be news, as there is one for each outbox.
func (d *Dispatcher) answerPullers() {
	if !d.pullNews {
		return
	}
	d.pullNews = false
	d.pullers = slices.DeleteFunc(d.pullers, func(p *puller) bool {
		now := reach{end: d.Ledger.End(p.Outbox).Offset}
		if f := d.outboxes[p.Outbox].forwarder; f != nil {
			now.progress = f.progress
		}
		if now.end > p.Offset || p.Wanted > p.Known && now.progress > p.Known {
			p.reply(now, nil)
			return true
		}
		return p.ctx.Err() != nil
	})
}

// markDone notes how far an outbox's receiver has committed, and has that much trimmed soon.
func (d *Dispatcher) markDone(o *outbox, done uint64) {
	if done > o.done {
		o.done, d.nextTrim = done, min(d.nextTrim, d.now+upkeepMillis)
	}
}

func (d *Dispatcher) trimOutboxes() {
	d.nextTrim = cell.Never
	for log, o := range d.outboxes {
		if o.done > o.trimmed {
			var err error
			if o.trimmed, err = log.Trim(d.db, d.open.writes, d.Ledger.End(log), o.trimmed, topic.Retention{Before: math.MaxInt64, Needed: o.done}); err != nil {
				d.fail(err)
			}
		}
	}
}

// forwarder sorts the events of a scattered subscription into its outboxes.
type forwarder struct {
	*source
	reached  int64 // it has forwarded every event before this time
	progress int64 // the same, as far as it has committed
	wanted   int64

	openOutput, sealedOutput bool
	sealedReached            int64
}

func (d *Dispatcher) forward() {
	for _, f := range d.forwarders {
		spent, e := 0, d.peek(f.source)
		for ; e != nil && spent < d.Tuning.WindowBytes/4; e = d.peek(f.source) {
			timed := *e
			timed.ID, timed.HasAt = "", true
			d.scratch = wire.AppendEvent(d.scratch[:0], &timed)
			d.open.log(Outbox(f.ID, d.destination(f.source, e)), wire.View(d.scratch), true, e.At)
			spent += len(d.scratch)
			f.cursor.Advance()
			f.openOutput, d.open.moved = true, true
		}
		if e == nil {
			f.reached = max(f.reached, d.completeUpTo(f.source))
		} else {
			f.reached, d.again = max(f.reached, e.At), true
		}
		if !f.openOutput && !f.sealedOutput && f.progress < f.reached {
			f.progress, d.pullNews = f.reached, true
		}
	}
}

func (d *Dispatcher) destination(s *source, e *wire.Event) uint32 {
	if s.Lanes > 0 {
		return d.shardOf(e.Key)
	}
	key, err := s.grainOf(e.Key, e.Payload)
	if err != nil {
		return d.Home // to become a dead letter
	}
	return d.shardOf(key)
}
