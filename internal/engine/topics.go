package engine

import (
	"context"
	"encoding/base64"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Start says where a read begins. The zero Start is the oldest event.
type Start struct {
	Now      bool
	Time     *int64
	Position string
}

// LoggedEvent is an event that was read from a topic.
type LoggedEvent struct {
	wire.Event
	Position string // a read from here goes on with the next event
}

// EventPage is some events in order.
type EventPage struct {
	Events   []LoggedEvent
	Position string // a read from here goes on after this page
}

// A position is the topic's id and then an offset for each shard.
func formatPosition(log topic.Log, offset uint64) string {
	return base64.RawURLEncoding.EncodeToString(wire.AppendUint(wire.AppendUint(make([]byte, 0, 16), uint64(log)), offset))
}

func (e *Engine) parsePosition(log topic.Log, position string) (uint64, error) {
	raw, err := base64.RawURLEncoding.DecodeString(position)
	r := wire.NewReader(string(raw))
	id, offset := r.Uint(), r.Uint()
	if err != nil || r.Err() != nil || r.More() || id != uint64(log) || offset > e.ledger.End(log).Offset {
		return 0, fault.Invalid.Errorf("%q is not a position in this topic", position)
	}
	return offset, nil
}

func (e *Engine) log(appName, topicName string) (topic.Log, error) {
	a, err := e.App(appName)
	if err != nil {
		return 0, err
	}
	spec, err := a.Topic(topicName)
	if err != nil {
		return 0, err
	}
	return topic.Log(spec.ID), nil
}

func (e *Engine) seek(log topic.Log, end topic.End, from Start) (offset uint64, err error) {
	switch {
	case from.Position != "":
		return e.parsePosition(log, from.Position)
	case from.Now:
		return end.Offset, nil
	case from.Time != nil:
		err = e.read(func() (err error) { offset, err = log.SeekTime(e.db, end, *from.Time); return err })
	}
	return offset, err
}

// Read sends a topic's committed events, a page at a time. The first page comes at once, even if it is
// empty. It ends at the end that the topic had when it began, or if it follows, when ctx does. Events that
// retention has removed are stepped over.
func (e *Engine) Read(ctx context.Context, appName, topicName string, from Start, follow bool, send func(EventPage) error) error {
	log, err := e.log(appName, topicName)
	if err != nil {
		return err
	}
	grown, stop := e.ledger.Listen(log)
	defer stop()
	end := e.ledger.End(log)
	offset, err := e.seek(log, end, from)
	if err != nil {
		return err
	}
	cursor := log.Cursor(offset)
	for first := true; ctx.Err() == nil; first = false {
		page, err := e.readPage(log, cursor, end)
		if from.Time != nil { // it may lie ahead
			page.Events = slices.DeleteFunc(page.Events, func(e LoggedEvent) bool { return e.At < *from.Time })
		}
		if err == nil && (first || len(page.Events) > 0) {
			err = send(page)
		}
		if atEnd := cursor.Offset() >= end.Offset; err != nil || atEnd && !follow {
			return err
		} else if atEnd {
			if err := e.await(ctx, appName, grown, func() bool { now, _ := e.log(appName, topicName); return now == log }); err != nil {
				return err
			}
			end = e.ledger.End(log)
		}
	}
	return ctx.Err()
}

// await waits for a signal, for as long as what is being followed is still part of its app.
func (e *Engine) await(ctx context.Context, appName string, signal <-chan struct{}, stillThere func() bool) error {
	for {
		in, err := e.instance(appName)
		if err != nil {
			return err
		}
		replaced := in.state().replaced
		if !stillThere() {
			return fault.NotFound.Errorf("a deploy of %s has removed what was being followed", appName)
		}
		select {
		case <-signal:
			return nil
		case <-replaced:
		case <-ctx.Done():
			return ctx.Err()
		case <-e.life.Done():
			return errClosed
		}
	}
}

func (e *Engine) readPage(log topic.Log, cursor *topic.Cursor, end topic.End) (page EventPage, _ error) {
	err := e.read(func() error {
		for room := newPageRoom(0); ; cursor.Advance() {
			event, err := cursor.Peek(e.db, end)
			if event == nil || !room.take(len(event.Key)+len(event.Headers)+value.Size(event.Payload)) {
				return err
			}
			page.Events = append(page.Events, LoggedEvent{*event, formatPosition(log, cursor.Offset()+1)})
		}
	})
	page.Position = formatPosition(log, cursor.Offset())
	return page, err
}

func (e *Engine) consumerKey(appName, topicName, consumer string) (topic.Log, []byte, error) {
	log, err := e.log(appName, topicName)
	if err == nil && (consumer == "" || len(consumer) > limit.Name) {
		err = fault.Invalid.Errorf("a consumer's name must have 1 to %d bytes", limit.Name)
	}
	return log, append(keys.Consumers.Of(uint32(log)), consumer...), err
}

// CommitPosition stores how far a named consumer has read.
func (e *Engine) CommitPosition(ctx context.Context, appName, topicName, consumer, position string) error {
	log, key, err := e.consumerKey(appName, topicName, consumer)
	if err != nil {
		return err
	}
	if _, err := e.parsePosition(log, position); err != nil {
		return err
	}
	var b pebble.Batch
	keys.Set(&b, key, []byte(position))
	return e.write(ctx, &b)
}

// Position returns what CommitPosition stored, which is empty if it has stored nothing.
func (e *Engine) Position(_ context.Context, appName, topicName, consumer string) (position string, _ error) {
	_, key, err := e.consumerKey(appName, topicName, consumer)
	if err == nil {
		err = e.read(func() (err error) { position, err = keys.Get(e.db, key); return err })
	}
	return position, err
}
