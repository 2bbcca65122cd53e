package grain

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
		for _, g := range t.grains {
			if awaited(g) {
				w.awaited = g // which spares the next rounds this search
				return false
			}
		}
	}
	return true
}
