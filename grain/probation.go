package grain

import (
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/link"
)

// crashPause is the longest that other grains wait while suspects run, and the least between two retries
// of turns that are known to end the plugin.
const crashPause = 500 * time.Millisecond

// probation finds the turn that ended a plugin, so that only that one is charged an attempt.
//
// Every grain that had a job in the plugin is a suspect. Suspects run their turns one to a job, and only
// width of them at a time. If the plugin ends again, those that were running stay suspects, at a smaller
// width, until one ends it alone. A plugin that was killed from outside does not end again, and all are
// acquitted as their turns succeed. The shards that share the plugin take turns at this, by its floor.
type probation struct {
	suspects  int
	flying    int // suspects that have a job
	width     int
	strikes   int // times in a row that one suspect was running when the plugin ended
	resumeAt  time.Time
	elsewhere bool // another shard has the floor

	crasher       *grain // the known crasher that has a job; there is one at most
	nextCrasherAt time.Time

	heldSuspects, heldCrashers, paused queue
}

// hold puts a grain in a queue if it must not have a job yet.
func (d *Dispatcher) hold(g *grain) bool {
	r, t := g.runner, g.trouble
	switch {
	case t != nil && t.verdict != "" && (t.verdictTag == 0 || t.final): // no handler will run
		return false
	case t != nil && t.suspect:
		r.heldSuspects.push(g)
	case t != nil && t.crasher:
		r.heldCrashers.push(g)
	case d.pausing(r):
		r.paused.push(g)
	default:
		return false
	}
	d.releaseHeld(r)
	return true
}

func (d *Dispatcher) pausing(r *runner) bool {
	return (r.suspects > 0 || r.elsewhere) && d.wall.Before(r.resumeAt)
}

func (d *Dispatcher) releaseHeld(r *runner) {
	for r.heldSuspects.len() > 0 && (r.suspects == 0 || r.flying < r.width && r.session.TakeFloor()) {
		if g := r.heldSuspects.pop(); g.trouble != nil && g.trouble.suspect {
			d.send(g)
		} else {
			d.ready.push(g)
		}
	}
	if d.pausing(r) {
		return
	}
	for r.paused.len() > 0 {
		d.ready.push(r.paused.pop())
	}
	if r.heldCrashers.len() > 0 && r.crasher == nil && !d.wall.Before(r.nextCrasherAt) && r.session.TakeFloor() {
		d.send(r.heldCrashers.pop())
	}
}

func (d *Dispatcher) anyHeld() bool {
	return slices.ContainsFunc(d.runners, func(r *runner) bool { return r.paused.len()+r.heldCrashers.len()+r.heldSuspects.len() > 0 })
}

func (p *probation) tookOff(g *grain) {
	switch t := g.trouble; {
	case t.suspect:
		p.flying++
	case t.crasher && !t.charged:
		p.crasher = g
	}
}

func (p *probation) landed(g *grain) {
	if g.trouble.suspect {
		p.flying--
	}
	if p.crasher == g {
		p.crasher = nil
	}
}

func (p *probation) acquit(g *grain) {
	if t := g.trouble; t.suspect {
		t.suspect, t.single, t.trialBytes = false, false, 0
		p.suspects--
	}
}

// runnerEnded takes back the jobs of a plugin that has ended. None of their effects has been seen.
func (d *Dispatcher) runnerEnded(r *runner, end link.Delivery) {
	r.session.Close()
	r.session, r.frame = r.link.Open(d.inbox), nil
	crasher := r.crasher
	var lost, suspects []*grain
	for slot, g := range d.slots {
		if g == nil || g.runner != r {
			continue
		}
		d.freeSlot(slot)
		d.makeReady(g)
		if lost = append(lost, g); g.trouble != nil && g.trouble.suspect {
			suspects = append(suspects, g)
		}
	}
	switch {
	case end.Asked:
	case end.OtherFloor || len(lost) == 0:
		r.resumeAt = d.wall.Add(crashPause)
	case crasher != nil:
		d.convict(crasher, end.Ended)
	case len(suspects) == 0:
		for _, g := range lost {
			if t := g.troubled(); t.verdict == "" {
				t.suspect, t.single, t.trialBytes = true, true, g.jobBytes
				r.suspects++
			}
		}
		r.width, r.strikes, r.resumeAt = max(len(lost)/8, 1), 0, d.wall.Add(crashPause)
	default:
		d.narrow(r, suspects, len(lost)+end.OtherJobs, end.Ended)
	}
}

// narrow acquits the suspects that were not running.
func (d *Dispatcher) narrow(r *runner, running []*grain, jobs int, cause error) {
	guilty := map[*grain]bool{}
	for _, g := range running {
		guilty[g] = true
	}
	for _, t := range d.tables {
		for g := range t.grains.All() {
			if g.trouble != nil && g.runner == r && !guilty[g] {
				r.acquit(g)
			}
		}
	}
	r.width, r.resumeAt = max(len(running)/8, 1), d.wall.Add(crashPause)
	if len(running) > 1 {
		return
	}
	// A turn that takes longer than the pause to end the plugin is never alone in it.
	if r.strikes++; jobs == 1 || r.strikes == 3 {
		r.acquit(running[0])
		d.convict(running[0], cause)
	}
}

func (d *Dispatcher) convict(g *grain, cause error) {
	if t := g.trouble; !t.final {
		t.verdict, t.verdictTag, t.crasher, t.trialBytes = cause.Error()+" during this turn", 0, true, g.jobBytes
	}
	// Each retry costs every other grain its cache, so the more crashers there are the rarer it is.
	if g.runner.heldCrashers.len() > 0 {
		g.runner.nextCrasherAt = d.wall.Add(crashPause)
	}
}
