package handlertest

import (
	"time"

	"github.com/grainmill/grainmill/handler"
)

// Event is an event of a topic.
type Event struct {
	Key     string
	Payload handler.Value
	Headers map[string]string
	Expired bool
	At      time.Time // when it was logged
	Time    time.Time // the same, unless it is a query's row with a time of its own
}

// Events returns all that was appended or published to a topic, oldest first. Retention removes nothing here.
func (a *App) Events(topic string) (events []Event) {
	a.t.Helper()
	logged, err := a.node.Events(a.ctx, topic)
	a.check(err)
	for _, e := range logged {
		events = append(events, Event{e.Key, e.Payload, e.Headers.Map(), e.Expired, utc(e.At), utc(e.Time)})
	}
	return events
}

// DeadLetter is a message that was set aside.
type DeadLetter struct {
	Table, Key, Action string
	Payload            handler.Value
	Headers            map[string]string
	Error              string
	Attempts           int
	Time               time.Time
}

// DeadLetters returns the app's dead letters, oldest first.
func (a *App) DeadLetters() (letters []DeadLetter) {
	a.t.Helper()
	dead, err := a.node.Dead(a.ctx)
	a.check(err)
	for _, d := range dead {
		letters = append(letters, DeadLetter{d.Table, d.Key, d.Action, d.Payload, d.Headers, d.Error, d.Attempts, utc(d.Time)})
	}
	return letters
}

// RetryDead sends every dead letter to its grain again.
func (a *App) RetryDead() {
	a.t.Helper()
	_, err := a.node.RetryDead(a.ctx, a.node.App.Name, nil)
	a.check(err)
	a.settle()
}

// BlockedGrain is a grain whose first message has failed. It is retried as the clock moves.
type BlockedGrain struct {
	Table, Key, Action string
	Error              string
	Attempts           int
}

// Blocked returns the blocked grains, up to 100, those that have waited longest first.
func (a *App) Blocked() (blocked []BlockedGrain) {
	a.t.Helper()
	for _, b := range a.settle().Blocked {
		blocked = append(blocked, BlockedGrain{b.Table, b.Key, b.Action, b.Error, b.Attempts})
	}
	return blocked
}

// Counter returns what committed turns have added to a counter since the app last started.
func (a *App) Counter(name string) float64 {
	a.t.Helper()
	return a.settle().Counters[name]
}

// Gauge returns what a committed turn last set a gauge to.
func (a *App) Gauge(name string) float64 {
	a.t.Helper()
	return a.settle().Gauges[name]
}
