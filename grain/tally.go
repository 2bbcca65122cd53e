package grain

import (
	"time"

	"github.com/grainmill/grainmill/internal/wire"
)

// tally counts what turns do, with no lock. Each commit hands the counts on to the app's Metrics.
type tally struct {
	byAction map[uint32]*actionTally
	busy     []*actionTally
	running  *actionTally // of the run of turns whose effects are being read
	counted  int          // of the job's turns
}

type actionTally struct {
	id uint32
	Work
	flows   []flow
	untimed uint64 // turns since the last sample, which the next one stands for
	busy    bool
}

// flow counts an action's sends to one action, or its publishes to one topic.
type flow struct {
	to uint32
	n  uint64
}

// take reads an effect that only describes turns.
func (t *tally) take(effect wire.Effect, r *wire.Reader) {
	switch a := t.running; {
	case effect == wire.EffectRun:
		t.reach(r.Int())
		t.begin(r.Uint32())
	case a == nil:
		r.Fail()
	case effect == wire.EffectTook:
		t.reach(r.Int())
		a.Latency.Observe(time.Duration(r.Uint()), max(a.untimed, 1))
		a.untimed = 0
	case r.Bool():
		a.Rejections++
	default:
		a.Failures++
	}
}

func (t *tally) begin(action uint32) {
	if t.running != nil && t.running.id == action {
		return
	}
	a := t.byAction[action]
	if a == nil {
		a = &actionTally{id: action}
		t.byAction[action] = a
	}
	if t.running = a; !a.busy {
		a.busy, t.busy = true, append(t.busy, a)
	}
}

// reach gives the job's turns up to this number to the running action.
func (t *tally) reach(turns int) {
	if a, n := t.running, uint64(turns-t.counted); a != nil {
		a.Turns, a.untimed = a.Turns+n, a.untimed+n
	}
	t.counted = turns
}

func (t *tally) endJob(turns int) {
	t.reach(turns)
	t.counted = 0
}

// flowed counts a send or a publish. An answer names no action, and is left out.
func (t *tally) flowed(to uint32) {
	a := t.running
	if a == nil || to == 0 {
		return
	}
	for i := range a.flows {
		if a.flows[i].to == to {
			a.flows[i].n++
			return
		}
	}
	a.flows = append(a.flows, flow{to, 1})
}

func (t *tally) handOver(m *Metrics) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range t.busy {
		total := m.workOf(a.id)
		total.Add(&a.Work)
		for _, f := range a.flows {
			total.Flows[f.to] += f.n
		}
		a.Work, a.flows, a.busy = Work{}, a.flows[:0], false
	}
	t.busy, t.running = t.busy[:0], nil
}
