package grain

import (
	"fmt"
	"slices"

	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

// runner is the dispatcher's side of a link.
type runner struct {
	link    *link.Link
	session *link.Session
	frame   []byte   // jobs that are about to be sent
	jobs    int      // that it has
	slow    []uint32 // the actions that it last called slow
	probation
}

// connect opens a session on each link, and decides where each action runs.
func (d *Dispatcher) connect() error {
	d.tables, d.actions = map[uint32]*tableState{}, map[uint32]*actionState{}
	for _, l := range d.Links {
		d.runners = append(d.runners, &runner{link: l})
	}
	for _, spec := range d.App.Tables {
		t := &tableState{View: table.Of(spec).View(), spec: spec, wakes: newWakes()}
		d.tables[t.ID] = t
		for _, action := range d.App.ActionsOf(spec.Name) {
			i := slices.IndexFunc(d.runners, func(r *runner) bool { return slices.Contains(r.link.Actions(), action.ID) })
			if i < 0 {
				return fmt.Errorf("nothing serves action %s.%s", spec.Name, action.Name)
			}
			d.actions[action.ID] = &actionState{Action: action, runner: d.runners[i]}
			if t.runner == nil {
				t.runner = d.runners[i]
			}
			t.shared = t.shared || t.runner != d.runners[i]
		}
		if t.runner == nil {
			t.runner = d.runners[len(d.runners)-1]
		}
	}
	for _, r := range d.runners {
		r.session = r.link.Open(d.inbox)
	}
	return nil
}

func (d *Dispatcher) disconnect() {
	for _, r := range d.runners {
		r.session.Close()
	}
}

func (d *Dispatcher) receive(delivery link.Delivery) {
	i := slices.IndexFunc(d.runners, func(r *runner) bool { return r.session == delivery.Session })
	if i < 0 {
		return
	}
	r := d.runners[i]
	if delivery.Ended != nil {
		d.readClock()
		d.runnerEnded(r, delivery)
		return
	}
	kind, _, body := wire.OpenFrame(delivery.Frame)
	switch kind {
	case wire.FrameResults:
		d.takeSlowActions(r, &body)
		d.takeResults(r, &body)
		wire.Recycle(delivery.Frame) // what was kept of it has been copied
	case wire.FrameReads:
		d.answerReads(r, &body)
	}
	if err := body.Err(); err != nil {
		d.fail(fmt.Errorf("a frame from %s: %w", r.link.Name(), err))
	}
}

// takeSlowActions reads which actions the runner now finds slow. Nothing waits for their grains.
func (d *Dispatcher) takeSlowActions(r *runner, body *wire.Reader) {
	var few [8]uint32
	slow := few[:0]
	for left := body.Uint(); left > 0 && body.Err() == nil; left-- {
		slow = append(slow, body.Uint32())
	}
	if slices.Equal(slow, r.slow) {
		return
	}
	d.slowActions += len(slow) - len(r.slow)
	r.slow = slices.Clone(slow)
	for _, a := range d.actions {
		if a.runner == r {
			a.slow = slices.Contains(slow, a.ID)
		}
	}
	for _, g := range d.slots {
		if g != nil {
			d.classify(g)
		}
	}
}
