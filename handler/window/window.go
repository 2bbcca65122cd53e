// Package window lets a plugin add windows to the query language. The built-in windows are written on the
// same interface.
//
// [Register] gives a window a name, which a query uses as #window.namespace:name(arguments). Its [Factory]
// reads the arguments and returns a [Window], which then decides when events enter and leave. The query
// does the rest: filters, partitions, aggregates and rows.
//
// A window keeps what changes in the [Step] that it is handed: a few numbers, queues of events, ordered maps
// and a timer, for each partition. These commit with the turn, so they survive a crash and need no code to
// save or restore them. Its own fields are for its arguments and for resources.
package window

import (
	"fmt"
	"strings"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/window"
)

// Register returns the option that adds a window to a program, for handler.Serve or the test kit. It panics
// if the name is not of the form "namespace:name", or is that of a built-in window.
func Register(name string, factory Factory) handler.Option {
	if !strings.Contains(name, ":") || query.BuiltIn(name) != nil {
		panic(fmt.Sprintf("window.Register: %q must be of the form namespace:name, and not a built-in window's", name))
	}
	provider := query.Providing(map[string]Factory{strings.ToLower(name): factory})
	return func(p *turn.Program) { p.Providers = append(p.Providers, provider) }
}

// Factory is func(*Params) (Window, error). It makes the window of one query, each time that the program
// starts. An error refuses the deploy.
type Factory = window.Factory

// Params holds the arguments in the query's text. Each of these methods takes the next one, and is given a
// name for it to use in messages:
//
//	Int(name) int64          Count(name) int         // above zero
//	Millis(name) int64       // a time above zero, such as 30 sec
//	Float(name) float64      Text(name) string       Bool(name) bool
//	Field(name) Field        NumberField(name) Field TimeField(name) Field // a long
//
// They need no check: a missing, wrong or extra argument refuses the query, with its line and column.
// The others take none:
//
//	More() bool              // an argument is left
//	Peek() handler.Value     // the next one, if it is a constant
//	AllFields() []Field      // every field of the input
//	WantsExpired() bool      // the query inserts expired rows
type Params = window.Params

// Field is an argument that has a value for each event: a field, or an expression over fields.
// Its Of(Event) returns that handler.Value, which is absent for null. That of a NumberField reads as Float.
type Field = window.Field

// Window is a window of one query. One value serves all its partitions, from many goroutines.
//
//	Process(s *Step, e Event) error // takes an event that has arrived
//	Find(s *Step) iter.Seq[Event]   // yields the events that it holds, and changes nothing
//
// An error or a panic undoes the turn, which is retried. It may also be [Timed], a [Checker], a [Starter]
// or [Described].
type Window = window.Window

// Timed is a window with Timer(s *Step) error, which runs at the time given to Step.SetTimer. It should set
// no timer for a partition that has nothing left to say. On a topic with a time_field it gets its events
// in the order of that field, and its clock follows them.
type Timed = window.Timed

// Checker is a window with Check(e Event) error. An event that it refuses becomes a dead letter.
type Checker = window.Checker

// Starter is a window that holds resources. Start(context.Context) error runs before its first step, and
// Stop() when that version of the app stops.
type Starter = window.Starter

// Described is a window with Traits() Traits.
type Described = window.Described

// Traits are promises that let a query do less work. The zero value makes none.
//
//	Order       // how events leave: AnyOrder, OldestFirst or AllAtOnce
//	QuietTimers // its timers give no row that the query inserts, so they may wait for the next event
//
// With QuietTimers, Find must leave out what an overdue timer would have removed.
type Traits = window.Traits

// Order is how events leave a window.
type Order = aggregate.Order

// The orders.
const (
	AnyOrder    = aggregate.AnyOrder
	OldestFirst = aggregate.OldestFirst
	AllAtOnce   = aggregate.AllAtOnce // or never
)

// Step is one arrival, or one firing of the timer, in one partition. A query with aggregates gives one row
// for each group at the end of a step. Times are in Unix milliseconds. Its signals are:
//
//	Enter(e)          // add e to the aggregates, and give a current row
//	Expire(e)         // take e out of them, and give an expired row that carries Now
//	ExpireAs(e, time) // the same, with another time
//	Forget(e)         // take e out, with no row
//	Discard(e)        // give an expired row for an event that never entered
//	Reset()           // take every event out, with no rows
//
// Its state and its clock are:
//
//	Slot(i) *int64    // one of 8 numbers, zero at first
//	Queue(i) *Queue   // one of 3 queues
//	Map(name) Map     // an ordered map; the name cannot start with _
//	Now() int64
//	SetTimer(at)      // replaces the earlier request
//	CancelTimer()
//	TimerSet() bool
//	TimerOverdue() bool
//	Logger() *slog.Logger
//
// A step that may signal many thousands of events calls Pause() bool before each. If that reports true it
// returns at once, and is called again in the next turn, with the same event and with Resumed() true.
type Step = window.Step

// Queue holds events, first in and first out, at the same cost for any length: Push(e), Front(), Pop(),
// Len(), Clear() and All().
type Queue = window.Queue

// Map has the methods of [handler.Map]: Get, Put, Delete, Range, DeleteRange and Len.
type Map = turn.Map

// Event is an event in a window. It is valid until the window's method returns; to keep it, push it on a
// queue or put its Value in a map.
//
//	Time int64            // what its row will carry
//	Arrived() int64       // Step.Now when it arrived
//	Value() handler.Value
type Event = window.Event

// EventOf undoes Event.Value. It reports false for an absent value.
func EventOf(v handler.Value) (Event, bool) { return window.EventOf(v) }

// KeyOf returns a map key that two events share just when all these fields are equal.
func KeyOf(e Event, fields ...Field) string { return window.KeyOf(e, fields...) }
