// Package window is the interface between a query and its window, and the machinery that runs a window on
// a grain: its saved state, its clock, and steps that are too large for one turn. The package
// handler/window gives the interface to plugins.
package window

import (
	"context"
	"iter"

	"github.com/grainmill/grainmill/internal/aggregate"
)

// Factory makes the window of one query from the arguments in its text.
type Factory func(p *Params) (Window, error)

// Window decides when events enter and leave. One value serves all the partitions of its query, from many
// goroutines, so all that changes belongs in the Step.
type Window interface {
	// Process takes an event that has arrived.
	Process(s *Step, e Event) error
	// Find yields the events that the window holds. It must change nothing.
	Find(s *Step) iter.Seq[Event]
}

// Timed is a window that uses Step.SetTimer. On a topic with a time_field it gets its events in the order
// of that field, and its clock follows them.
type Timed interface {
	Timer(s *Step) error
}

// Checker is a window that cannot take every event. One that it refuses becomes a dead letter.
type Checker interface {
	Check(e Event) error
}

// Starter is a window that holds resources. Start runs before its first step, and an error refuses the
// deploy. Stop runs when that version of the app stops.
type Starter interface {
	Start(ctx context.Context) error
	Stop()
}

// Described is a window that makes promises, which let its query do less work.
type Described interface {
	Traits() Traits
}

// Traits are a window's promises. The zero value makes none.
type Traits struct {
	// Order is how its events leave.
	Order aggregate.Order
	// QuietTimers says that its timers give no row that the query inserts. They may then run late, though
	// still before the next event and at their own time, so Find must leave out what is overdue.
	QuietTimers bool
}

// TraitsOf returns the promises of w.
func TraitsOf(w Window) Traits {
	if d, ok := w.(Described); ok {
		return d.Traits()
	}
	return Traits{}
}
