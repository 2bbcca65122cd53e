// Package builtin holds Siddhi's windows, written on the interface that plugins use for their own.
package builtin

import (
	"iter"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/window"
)

// Windows has the built-in windows by the names that queries use.
var Windows = map[string]window.Factory{
	"length":             newLength,
	"time":               newTime,
	"timeLength":         newTimeLength,
	"externalTime":       newExternalTime,
	"delay":              newDelay,
	"batch":              newBatch,
	"lengthBatch":        newLengthBatch,
	"timeBatch":          newTimeBatch,
	"cron":               newCron,
	"externalTimeBatch":  newExternalTimeBatch,
	"session":            newSession,
	"sort":               newSort,
	"frequent":           newFrequent,
	"lossyFrequent":      newLossyFrequent,
	"unique:length":      newUniqueLength,
	"unique:time":        newUniqueTime,
	"unique:deduplicate": newDeduplicate,
	"unique:ever":        newUniqueEver,
	"unique:first":       newUniqueFirst,
	"unique:lengthBatch": newUniqueLengthBatch,
	"unique:timeBatch":   newUniqueTimeBatch,
}

// None stands in where a query has no window: every event enters, and none leaves.
type None struct{}

// Process implements window.Window.
func (None) Process(s *window.Step, e window.Event) error {
	s.Enter(e)
	return nil
}

// Find implements window.Window.
func (None) Find(*window.Step) iter.Seq[window.Event] { return func(func(window.Event) bool) {} }

// Traits implements window.Described.
func (None) Traits() window.Traits { return window.Traits{Order: aggregate.AllAtOnce} }

// traits gives a window its Traits method.
type traits window.Traits

func (t traits) Traits() window.Traits { return window.Traits(t) }

// expiring returns the traits of a window whose timers only expire events.
func expiring(p *window.Params, order aggregate.Order) traits {
	return traits{Order: order, QuietTimers: !p.WantsExpired()}
}

// where yields the events that pass a test.
func where(events iter.Seq[window.Event], keep func(window.Event) bool) iter.Seq[window.Event] {
	return func(yield func(window.Event) bool) {
		for e := range events {
			if keep(e) && !yield(e) {
				return
			}
		}
	}
}

// younger yields the events that arrived less than span ago.
func younger(s *window.Step, span int64, events iter.Seq[window.Event]) iter.Seq[window.Event] {
	return where(events, func(e window.Event) bool { return e.Arrived()+span > s.Now() })
}

// stored yields the events in a map, in the order of its keys.
func stored(s *window.Step, name string) iter.Seq[window.Event] {
	return func(yield func(window.Event) bool) {
		for _, v := range s.Map(name).Range("", "") {
			if e, _ := window.EventOf(v); !yield(e) {
				return
			}
		}
	}
}

// remainingFields takes all the arguments that are left.
func remainingFields(p *window.Params, name string) (fields []window.Field) {
	for p.More() {
		fields = append(fields, p.Field(name))
	}
	return fields
}

// nextOnGrid returns the first of the times origin + k*span that is after t.
func nextOnGrid(origin, span, t int64) int64 {
	return t + span - ((t-origin)%span+span)%span
}
