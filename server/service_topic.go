package server

import (
	"context"
	"errors"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// A refusal lists its bad events in a trailer. Most gRPC libraries allow that 8 KiB; the Go SDK allows more.
const (
	maxBadEvents       = 8
	maxBadPackedEvents = 4096
	maxReason          = 300 // bytes
)

func (s *service) Append(ctx context.Context, r *pb.AppendRequest) (*pb.AppendResponse, error) {
	packed, listed := r.Packed, maxBadPackedEvents
	var err error
	if len(r.Events) > 0 {
		if len(packed) > 0 {
			return nil, fault.Invalid.Errorf("give events or packed, not both")
		}
		packed, err = pack(r.Events)
		listed = maxBadEvents
	}
	var appended engine.Appended
	if err == nil {
		appended, err = s.engine.Append(ctx, r.App, r.Topic, string(r.Id), packed)
	}
	if bad, ok := errors.AsType[*engine.BadEvents](err); ok {
		events := api.Each(bad.Events[:min(len(bad.Events), listed)], func(e engine.BadEvent) api.BadEvent {
			return api.BadEvent{Index: e.Index, Reason: shorten(e.Reason)}
		})
		err = api.NewError(fault.ClassOf(err), shorten(err.Error()), events...)
	}
	return &pb.AppendResponse{Accepted: uint32(appended.Accepted), Repeated: uint32(appended.Repeated)}, err
}

// shorten cuts out the middle of a reason that quotes a long key.
func shorten(reason string) string {
	if len(reason) <= maxReason {
		return reason
	}
	return api.Text(reason[:maxReason/2] + "..." + reason[len(reason)-maxReason/2:])
}

func pack(events []*pb.Event) (packed []byte, _ error) {
	var bad []engine.BadEvent
	for i, e := range events {
		payload, err := api.ParseValue(e.Payload)
		if err != nil {
			bad = append(bad, engine.BadEvent{Index: i, Reason: err.Error()})
		}
		packed = wire.AppendEvent(packed, &wire.Event{Key: wire.View(e.Key), Payload: payload, Headers: wire.MakeHeaders(e.Headers), ID: wire.View(e.Id)})
	}
	if bad != nil {
		return nil, &fault.Error{Class: fault.Invalid, Err: &engine.BadEvents{Events: bad}}
	}
	return packed, nil
}

func (s *service) Read(r *pb.ReadRequest, stream pb.Grainmill_ReadServer) error {
	return s.read(stream.Context(), r, stream.Send)
}

func (s *service) read(ctx context.Context, r *pb.ReadRequest, send func(*pb.ReadResponse) error) error {
	start := engine.Start{Now: r.GetNow(), Position: r.GetPosition()}
	if at, ok := r.Start.(*pb.ReadRequest_Time); ok {
		start.Time = &at.Time
	}
	return s.stream(ctx, r.App, func(ctx context.Context) error {
		return s.engine.Read(ctx, r.App, r.Topic, start, r.Follow, func(page engine.EventPage) error {
			return send(&pb.ReadResponse{Events: api.Each(page.Events, encodeEvent), Position: page.Position})
		})
	})
}

func encodeEvent(e engine.LoggedEvent) *pb.LoggedEvent {
	return &pb.LoggedEvent{
		Key: wire.Bytes(e.Key), Payload: api.EncodeValue(e.Payload), Headers: api.EncodeHeaders(e.Headers.Map()),
		Time: e.Time, Expired: e.Expired, Position: e.Position,
	}
}

func (s *service) CommitPosition(ctx context.Context, r *pb.CommitPositionRequest) (*pb.CommitPositionResponse, error) {
	return &pb.CommitPositionResponse{}, s.engine.CommitPosition(ctx, r.App, r.Topic, r.Consumer, r.Position)
}

func (s *service) Position(ctx context.Context, r *pb.PositionRequest) (*pb.PositionResponse, error) {
	position, err := s.engine.Position(ctx, r.App, r.Topic, r.Consumer)
	return &pb.PositionResponse{Position: position}, err
}
