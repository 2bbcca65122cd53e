package client

import (
	"context"
	"iter"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// LoggedEvent is an event read from a topic:
//
//	Key      string
//	Payload  Value
//	Headers  map[string]string
//	Time     time.Time
//	Expired  bool   // a row that left a query's window
//	Position string // a read After this goes on with the next event
type LoggedEvent = api.LoggedEvent

// Start says where a read begins.
type Start struct {
	now      bool
	time     *time.Time
	position string
}

// Oldest starts at the oldest event that the topic still holds.
func Oldest() Start { return Start{} }

// Now starts after the newest event.
func Now() Start { return Start{now: true} }

// Since starts at the first event logged at or after t.
func Since(t time.Time) Start { return Start{time: &t} }

// After starts after the event that has this position. With the empty position it is [Oldest].
func After(position string) Start { return Start{position: position} }

// Read yields the events that the topic holds. An error ends the sequence.
func (t *Topic) Read(ctx context.Context, start Start) iter.Seq2[LoggedEvent, error] {
	return t.read(ctx, start, false)
}

// Follow is Read that then waits for new events, until ctx ends. It misses and repeats none when the
// server restarts.
func (t *Topic) Follow(ctx context.Context, start Start) iter.Seq2[LoggedEvent, error] {
	return t.read(ctx, start, true)
}

func (t *Topic) read(ctx context.Context, start Start, following bool) iter.Seq2[LoggedEvent, error] {
	return func(yield func(LoggedEvent, error) bool) {
		request := &pb.ReadRequest{App: t.app, Topic: t.name, Follow: following}
		switch {
		case start.now:
			request.Start = &pb.ReadRequest_Now{Now: true}
		case start.time != nil:
			request.Start = &pb.ReadRequest_Time{Time: start.time.UnixMilli()}
		case start.position != "":
			request.Start = &pb.ReadRequest_Position{Position: start.position}
		}
		for response, err := range follow(ctx, t.client, t.client.rpc.Read, request) {
			if err != nil {
				yield(LoggedEvent{}, err)
				return
			}
			for _, e := range response.Events {
				if !yield(api.DecodeEvent(e), nil) {
					return
				}
			}
			// Until an event has come, a time may still lie ahead of the position.
			if len(response.Events) > 0 || request.GetTime() == 0 {
				request.Start = &pb.ReadRequest_Position{Position: response.Position}
			}
		}
	}
}

// Commit has the server keep a position under a consumer's name.
func (t *Topic) Commit(ctx context.Context, consumer, position string) error {
	request := &pb.CommitPositionRequest{App: t.app, Topic: t.name, Consumer: consumer, Position: position}
	_, err := retry(ctx, t.client, t.client.rpc.CommitPosition, request)
	return err
}

// Position returns the position that a consumer last committed, for [After]. It is empty if there is none.
func (t *Topic) Position(ctx context.Context, consumer string) (string, error) {
	response, err := retry(ctx, t.client, t.client.rpc.Position, &pb.PositionRequest{App: t.app, Topic: t.name, Consumer: consumer})
	return response.GetPosition(), err
}
