// Package show holds the JSON shapes that the commands and the HTTP API share. A key is shown in its type,
// and a time in Unix milliseconds.
package show

import (
	"io"

	"github.com/segmentio/encoding/json"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/value"
)

// NewEncoder returns an encoder that writes one item a line.
func NewEncoder(w io.Writer) *json.Encoder {
	e := json.NewEncoder(w)
	e.SetEscapeHTML(false)
	return e
}

// Entry is a grain, or an entry of a map.
type Entry struct {
	Key     value.Value `json:"key"`
	Value   value.Value `json:"value"`
	Deleted bool        `json:"deleted,omitempty"`
}

// EntryOf shows an entry. A map's keys are of type app.KeyString.
func EntryOf(keys app.KeyType, e api.Entry) Entry {
	return Entry{Key: Key(keys, e.Key), Value: e.Value}
}

// ChangeOf shows a change.
func ChangeOf(keys app.KeyType, c api.Change) Entry {
	return Entry{Key: Key(keys, c.Key), Value: c.Value, Deleted: c.Deleted}
}

// Event is an event of a topic.
type Event struct {
	Key      value.Value       `json:"key"`
	Time     int64             `json:"time"`
	Expired  bool              `json:"expired"`
	Payload  value.Value       `json:"payload"`
	Position string            `json:"position"`
	Headers  map[string]string `json:"headers"`
}

// EventOf shows an event.
func EventOf(keys app.KeyType, e api.LoggedEvent) Event {
	return Event{
		Key: Key(keys, e.Key), Time: e.Time.UnixMilli(), Expired: e.Expired, Payload: e.Payload,
		Position: e.Position, Headers: object(e.Headers),
	}
}

// Found is an event in a window.
type Found struct {
	Key     value.Value `json:"key"`
	Time    int64       `json:"time"`
	Payload value.Value `json:"payload"`
}

// FoundOf shows an event in a window.
func FoundOf(keys app.KeyType, e api.Found) Found {
	return Found{Key: Key(keys, e.Key), Time: e.Time.UnixMilli(), Payload: e.Payload}
}

// Blocked is a blocked grain.
type Blocked struct {
	Table    string      `json:"table"`
	Key      value.Value `json:"key"`
	Action   string      `json:"action"`
	Error    string      `json:"error"`
	Attempts int         `json:"attempts"`
}

// Remains is what an app cannot finish by itself.
type Remains struct {
	BlockedCount int       `json:"blocked_count"`
	Blocked      []Blocked `json:"blocked"`
	DeadCount    int       `json:"dead_count"`
}

// RemainsOf shows the result of a wait.
func RemainsOf(a *app.App, s api.Settled) Remains {
	return Remains{BlockedCount: s.BlockedCount, DeadCount: s.DeadCount, Blocked: api.Each(s.Blocked, func(b api.BlockedGrain) Blocked {
		return Blocked{Table: b.Table, Key: grainKey(a, b.Table, b.Key), Action: b.Action, Error: b.Error, Attempts: b.Attempts}
	})}
}

// Status is how an app is doing.
type Status struct {
	App           string             `json:"app"`
	Version       uint64             `json:"version"`
	Lag           uint64             `json:"lag"` // of all subscriptions
	Parked        int                `json:"parked"`
	Subscriptions []api.Subscription `json:"subscriptions"`
	Remains
	Counters map[string]value.Value `json:"counters"`
	Gauges   map[string]value.Value `json:"gauges"`
	Problems []string               `json:"problems,omitempty"`
}

// StatusOf shows a status.
func StatusOf(a *app.App, s api.Status) Status {
	out := Status{
		App: s.App, Version: s.Version, Subscriptions: s.Subscriptions, Counters: numbers(s.Counters), Gauges: numbers(s.Gauges),
		Parked: s.Parked, Problems: s.Problems,
		Remains: RemainsOf(a, api.Settled{Blocked: s.Blocked, BlockedCount: s.BlockedCount, DeadCount: s.DeadCount}),
	}
	for _, subscription := range s.Subscriptions {
		out.Lag += subscription.Lag
	}
	return out
}

// DeadLetter is a dead letter.
type DeadLetter struct {
	ID string `json:"id"`
	Blocked
	Time    int64             `json:"time"`
	Payload value.Value       `json:"payload"`
	Headers map[string]string `json:"headers"`
}

// DeadLetterOf shows a dead letter.
func DeadLetterOf(d api.DeadLetter) DeadLetter {
	return DeadLetter{
		ID: d.ID, Time: d.Time.UnixMilli(), Payload: d.Payload, Headers: object(d.Headers),
		Blocked: Blocked{Table: d.Table, Key: Key(d.KeyType, d.Key), Action: d.Action, Error: d.Error, Attempts: d.Attempts},
	}
}

// Count is how many things a request changed.
type Count struct {
	Count int `json:"count"`
}

var noHeaders = map[string]string{}

// object keeps an empty map from being shown as null.
func object(headers map[string]string) map[string]string {
	if headers == nil {
		return noHeaders
	}
	return headers
}

// numbers lets a NaN be shown, which JSON has no number for.
func numbers(metrics map[string]float64) map[string]value.Value {
	out := make(map[string]value.Value, len(metrics))
	for name, n := range metrics {
		out[name] = value.Float(n)
	}
	return out
}
