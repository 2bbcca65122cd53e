package server

import (
	"cmp"
	"errors"
	"io"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

func (r *request) format() (records.Format, error) {
	if r.query.Has("format") {
		return records.ParseFormat(r.query.Get("format"))
	}
	return records.FormatOfContentType(r.Header.Get("Content-Type")), nil
}

// drain passes each item to add, which returns the size of the request so far.
func drain(next ingest.Source, add func(ingest.Item) int) error {
	for {
		item, err := next()
		switch {
		case err == io.EOF: //nolint:errorlint // a failed read may wrap io.EOF
			return nil
		case err != nil:
			return fault.Invalid.Errorf("%w; nothing was stored", err)
		case add(item) > limit.Batch:
			return fault.Invalid.Errorf("line %d: the records come to over %d bytes, so send them in parts; nothing was stored", item.Line, limit.Batch)
		}
	}
}

func (r *request) appendEvents() (any, error) {
	a, appErr := r.app()
	format, formatErr := r.format()
	pairs, err := ingest.Headers(r.query["header"])
	if err := cmp.Or(appErr, formatErr, err); err != nil {
		return nil, err
	}
	keying := records.Keying{Key: r.optional("key"), KeyField: r.query.Get("key_field"), IDField: r.query.Get("id_field")}
	source, err := ingest.Events(r.body(), format, a, r.PathValue("topic"), keying)
	if err != nil {
		return nil, err
	}
	batch, headers := &pb.AppendRequest{App: a.Name, Topic: r.PathValue("topic"), Id: r.id()}, wire.MakeHeaders(pairs)
	var lines []int
	if err := drain(source, func(item ingest.Item) int {
		lines = append(lines, item.Line)
		batch.Packed = wire.AppendEvent(batch.Packed, &wire.Event{Key: item.Key, Payload: item.Value, Headers: headers, ID: item.ID})
		return len(batch.Packed)
	}); err != nil {
		return nil, err
	}
	response, err := r.service.Append(r.ctx, batch)
	if refusal, ok := errors.AsType[*api.Error](err); ok && len(refusal.Events) > 0 {
		bad := refusal.Events[0]
		return nil, fault.ClassOf(err).Errorf("line %d: %s; nothing was stored", lines[bad.Index], bad.Reason)
	}
	return api.DecodeAppended(response), err
}

var errEnough = errors.New("the limit is reached")

func (r *request) readEvents() (any, error) {
	a, appErr := r.app()
	read, startErr := r.readRequest()
	left, err := r.limit()
	if err := cmp.Or(appErr, startErr, err); err != nil {
		return nil, err
	}
	topic, err := a.Topic(read.Topic)
	if err != nil {
		return nil, err
	}
	limited := left > 0
	err = r.service.read(r.ctx, read, func(response *pb.ReadResponse) error {
		events := response.Events
		if limited {
			events = events[:min(len(events), int(left))]
			left -= uint32(len(events))
		}
		err := r.stream(api.Each(events, func(e *pb.LoggedEvent) any { return show.EventOf(topic.KeyType, api.DecodeEvent(e)) })...)
		if err == nil && limited && left == 0 {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) || read.Follow && r.streamed && r.ctx.Err() != nil {
		err = nil
	}
	return nil, err
}

// readRequest prefers a position that was given, then the consumer's, then from.
func (r *request) readRequest() (*pb.ReadRequest, error) {
	read, err := ingest.Start(r.query.Get("from"))
	if err != nil {
		return nil, err
	}
	read.App, read.Topic = r.PathValue("app"), r.PathValue("topic")
	after := r.query.Get("after")
	if after == "" && r.query.Has("consumer") {
		stored, err := r.service.Position(r.ctx, &pb.PositionRequest{App: read.App, Topic: read.Topic, Consumer: r.query.Get("consumer")})
		if err != nil {
			return nil, err
		}
		after = stored.Position
	}
	if after != "" {
		read.Start = &pb.ReadRequest_Position{Position: after}
	}
	read.Follow, err = r.flag("follow")
	return read, err
}

type consumerPosition struct {
	Position string `json:"position"`
}

func (r *request) position() (any, error) {
	response, err := r.service.Position(r.ctx, &pb.PositionRequest{App: r.PathValue("app"), Topic: r.PathValue("topic"), Consumer: r.PathValue("consumer")})
	if err == nil && response.Position == "" {
		err = fault.NotFound.Errorf("consumer %q has committed no position", r.PathValue("consumer"))
	}
	return consumerPosition{response.GetPosition()}, err
}

func (r *request) commitPosition() (any, error) {
	body, err := r.value()
	if err != nil {
		return nil, err
	}
	position := value.Field(body, "position")
	if position.Kind() != value.KindText {
		return nil, fault.Invalid.Errorf(`the body must be {"position":"..."}, with the position of an event`)
	}
	_, err = r.service.CommitPosition(r.ctx, &pb.CommitPositionRequest{
		App: r.PathValue("app"), Topic: r.PathValue("topic"), Consumer: r.PathValue("consumer"), Position: position.Text(),
	})
	return consumerPosition{position.Text()}, err
}
