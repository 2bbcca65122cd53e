package handler

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// Send sends a message to an action of a grain. The messages of one grain to another arrive in order.
func (g *Grain) Send(table, key, action string, v Value) { g.turn().Send(table, key, action, v) }

// Publish appends an event to a topic.
func (g *Grain) Publish(topic, key string, v Value) {
	g.turn().Publish(topic, wire.Event{Key: key, Payload: v})
}

// PublishWithHeaders is Publish for an event with headers.
func (g *Grain) PublishWithHeaders(topic, key string, v Value, headers map[string]string) {
	g.turn().Publish(topic, wire.Event{Key: key, Payload: v, Headers: wire.MakeHeaders(headers)})
}

// Reply sets what the caller gets once the turn has committed. Without it the reply is absent.
func (g *Grain) Reply(v Value) { g.turn().Reply(v) }

// SetTimer sets or replaces a named timer, which runs an action of this table on v, once. It fires after
// every event that was logged for the grain before at, also if the server was down at that time.
func (g *Grain) SetTimer(name string, at time.Time, action string, v Value) {
	g.turn().SetTimer(name, g.due(at), 0, action, v)
}

// RepeatTimer is SetTimer for a timer that fires at first and then once in each period, until it is
// cancelled or replaced. Firings that an outage or a backlog made it miss are merged into one.
func (g *Grain) RepeatTimer(name string, first time.Time, period time.Duration, action string, v Value) {
	if period < time.Millisecond {
		turn.Misuse(fmt.Errorf("timer %s repeats every %s, and the shortest period is 1ms", name, period))
	}
	g.turn().SetTimer(name, g.due(first), period.Milliseconds(), action, v)
}

// CancelTimer removes a timer, if it is set. It will not fire, even if it is already due.
func (g *Grain) CancelTimer(name string) { g.turn().CancelTimer(name) }

// due rounds up to the millisecond, so that no timer fires early. A timer set by a timer is due later
// than that one was, or re-arming could keep the grain from its other messages for ever.
func (g *Grain) due(at time.Time) int64 {
	due := at.Add(time.Millisecond - 1).UnixMilli()
	if t := g.turn(); t.ByTimer() {
		return max(due, t.At()+1)
	}
	return due
}
