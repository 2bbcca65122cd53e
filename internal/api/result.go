package api

import (
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// Appended counts the events of an append.
type Appended struct {
	Accepted int `json:"accepted"`
	Repeated int `json:"repeated"` // stored before, under the same idempotency key
}

// DecodeAppended converts the answer to an append.
func DecodeAppended(r *pb.AppendResponse) Appended {
	return Appended{Accepted: int(r.GetAccepted()), Repeated: int(r.GetRepeated())}
}

// LoggedEvent is an event read from a topic.
type LoggedEvent struct {
	Key      string
	Payload  value.Value
	Headers  map[string]string
	Time     time.Time
	Expired  bool
	Position string // a read from here goes on with the next event
}

// DecodeEvent converts an event.
func DecodeEvent(e *pb.LoggedEvent) LoggedEvent {
	return LoggedEvent{
		Key: wire.View(e.Key), Payload: DecodeValue(e.Payload), Headers: e.Headers,
		Time: time.UnixMilli(e.Time), Expired: e.Expired, Position: e.Position,
	}
}

// Entry is a grain with its value, or an entry of a map.
type Entry struct {
	Key   string
	Value value.Value
}

// DecodeEntry converts an entry.
func DecodeEntry(e *pb.Entry) Entry { return Entry{Key: wire.View(e.Key), Value: DecodeValue(e.Value)} }

// Item is an element of a list.
type Item struct {
	Index int64       `json:"index"`
	Value value.Value `json:"value"`
}

// DecodeItem converts an item.
func DecodeItem(i *pb.Item) Item { return Item{Index: i.Index, Value: DecodeValue(i.Value)} }

// Change is the state of a grain after a commit.
type Change struct {
	Key     string
	Value   value.Value
	Deleted bool
	Initial bool // the grain was like this when the watch began
}

// DecodeChange converts a change.
func DecodeChange(c *pb.Change) Change {
	return Change{Key: wire.View(c.Key), Value: DecodeValue(c.Value), Deleted: c.Deleted}
}

// BlockedGrain is a grain whose first message keeps failing.
type BlockedGrain struct {
	Table, Key, Action string
	Error              string
	Attempts           int
}

func decodeBlocked(b *pb.BlockedGrain) BlockedGrain {
	return BlockedGrain{Table: b.Table, Key: wire.View(b.Key), Action: b.Action, Error: b.Error, Attempts: int(b.Attempts)}
}

// Settled is what remains when an app has nothing left to do.
type Settled struct {
	Blocked      []BlockedGrain // the first of them
	BlockedCount int
	DeadCount    int
}

// DecodeSettled converts the answer to a wait.
func DecodeSettled(r *pb.WaitResponse) Settled {
	return Settled{Blocked: Each(r.Blocked, decodeBlocked), BlockedCount: int(r.BlockedCount), DeadCount: int(r.DeadCount)}
}

// Status is how an app is doing.
type Status struct {
	App           string
	Version       uint64
	Subscriptions []Subscription
	Blocked       []BlockedGrain // the first of them
	BlockedCount  int
	DeadCount     int
	Counters      map[string]float64
	Gauges        map[string]float64
	Parked        int      // messages that wait on disk at slow or blocked grains
	Problems      []string // why the app, or a plugin of it, is not running
}

// Subscription is a subscription with the number of events that it has yet to take.
type Subscription struct {
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	Table  string `json:"table"`
	Action string `json:"action"`
	Lag    uint64 `json:"lag"`
}

// DecodeStatus converts a status.
func DecodeStatus(r *pb.StatusResponse) Status {
	return Status{
		App: r.App, Version: r.Version, Counters: r.Counters, Gauges: r.Gauges, Parked: int(r.Parked), Problems: r.Problems,
		Blocked: Each(r.Blocked, decodeBlocked), BlockedCount: int(r.BlockedCount), DeadCount: int(r.DeadCount),
		Subscriptions: Each(r.Subscriptions, func(s *pb.StatusResponse_Subscription) Subscription {
			return Subscription{Name: s.Name, Topic: s.Topic, Table: s.Table, Action: s.Action, Lag: s.Lag}
		}),
	}
}

// DeadLetter is a message that was set aside.
type DeadLetter struct {
	ID                 string
	Table, Key, Action string
	KeyType            app.KeyType // the table's, or the topic's for an event that could not be routed
	Payload            value.Value
	Headers            map[string]string
	Error              string
	Attempts           int
	Time               time.Time
}

// DecodeDeadLetter converts a dead letter.
func DecodeDeadLetter(d *pb.DeadLetter) DeadLetter {
	return DeadLetter{
		ID: d.Id, Table: d.Table, Key: wire.View(d.Key), KeyType: app.KeyType(d.KeyType), Action: d.Action, Payload: DecodeValue(d.Payload),
		Headers: d.Headers, Error: d.Error, Attempts: int(d.Attempts), Time: time.UnixMilli(d.Time),
	}
}

// Found is an event in a query's window.
type Found struct {
	Key     string // of its partition
	Time    time.Time
	Payload value.Value
}

// DecodeFound converts the events of one partition.
func DecodeFound(r *pb.FindResponse) []Found {
	key := string(r.Key)
	return Each(r.Events, func(e *pb.FindResponse_Event) Found {
		return Found{Key: key, Time: time.UnixMilli(e.Time), Payload: DecodeValue(e.Payload)}
	})
}
