package grain

import "slices"

// An app with many timers is never quiet, so a wait must tell their work from the rest. The cause of a
// message is the due time of the timer that it stems from, through any number of sends, or else 0. A grain
// and an epoch have the earliest cause of their messages.

// takeCause notes the cause of a message that is arriving at a grain, or that it has run.
func (d *Dispatcher) takeCause(g *grain) {
	if g.class == idle || d.cause < g.cause {
		g.cause = d.cause
	}
	d.open.cause = min(d.open.cause, d.cause)
}

// onlyLaterTimers reports whether all that is under way stems from timers that came due after a wait began.
func (d *Dispatcher) onlyLaterTimers(w *waiter) bool {
	for _, e := range []*epoch{d.open, d.sealed} {
		if e != nil && (e.moved || e.cause <= w.began) {
			return false
		}
	}
	awaited := func(g *grain) bool { return (g.class == brisk || g.class == slow) && g.cause <= w.began }
	if len(d.arrived)+len(d.held) > 0 || !d.caughtUp() || w.awaited != nil && awaited(w.awaited) {
		return false
	}
	for _, t := range d.tables {
		if t.sweep != nil {
			return false
		}
		for g := range t.grains.All() {
			if awaited(g) {
				w.awaited = g // which spares the next rounds this search
				return false
			}
		}
	}
	return true
}

// causeMark says that no mail from an offset on has this cause or an earlier one.
type causeMark struct {
	cause int64
	end   uint64
}

func (o *outbox) noteCause(cause int64, end uint64) {
	o.causes = append(slices.DeleteFunc(o.causes, func(m causeMark) bool { return m.cause >= cause || m.end <= o.done }), causeMark{cause, end})
}

// endOfCause returns an offset that a receiver has reached once it has all mail with a cause up to a time.
func (o *outbox) endOfCause(upTo int64) (end uint64) {
	for _, m := range o.causes {
		if m.cause <= upTo {
			end = m.end
		}
	}
	return end
}
