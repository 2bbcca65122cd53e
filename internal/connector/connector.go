// Package connector holds what sources and sinks share. It compiles their descriptions, which is also how an app
// file's are checked; the packages source and sink run them.
package connector

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// The actions of connectors.
const (
	Deliver = "deliver" // a sink's table: sends an event
	Record  = "record"  // a sink's table: reads a response again, when its dead letter is retried
	Answer  = "answer"  // app.SourceTable: gives a waiting call its answer
)

// Lanes is how many grains share the events of a sink, and so how many calls it makes at once. The events of
// one key keep to one lane, so the number cannot change while any wait.
const Lanes = 64

// OwnHeaders begins the names of the headers that the server gives events, and takes from no one else.
const OwnHeaders = "grainmill-"

// answering gives the mapping of a response the format of its request, unless it has its own.
func answering(response, request app.Mapping) app.Mapping {
	response.Format = cmp.Or(response.Format, request.Format)
	return response
}

// newMapper fills in the format that the service implies, and checks that the mapping suits it.
func newMapper[T any](build func(mapper.Spec) (T, error), s mapper.Spec) (none T, _ error) {
	implied := app.JSON
	if s.Message != nil {
		implied = app.Protobuf
	}
	switch s.Format = cmp.Or(s.Format, implied); {
	case s.Format == app.Protobuf && s.Message == nil:
		return none, errors.New("protobuf needs a url that names a gRPC service of your own; write json, text or xml")
	case s.Format != app.Protobuf && s.Message != nil:
		return none, fmt.Errorf("a service of your own takes protobuf, not %s", s.Format)
	case s.Format == app.Protobuf && s.Template != "":
		return none, errors.New("for protobuf the payload is no template; give for each field of the message the event's field that fills it")
	case s.Format != app.Protobuf && len(s.Fields) > 0:
		return none, fmt.Errorf("for %s the payload is one template, with {{field}} in it", s.Format)
	case (s.Format == app.Protobuf || s.Format == app.Text) && (s.Enclosing != "" || s.Bare):
		return none, fmt.Errorf("%s has no enclosing_element and no envelope; remove it", s.Format)
	}
	return build(s)
}

// EventOf completes an event whose payload a decoder has fitted to the topic's schema. If the topic has a
// key_name, that field keys it.
func EventOf(topic *app.Topic, e wire.Event) (_ wire.Event, err error) {
	if topic.KeyName != "" {
		if e.Key, err = topic.KeyType.FromField(value.Field(e.Payload, topic.KeyName)); err != nil {
			return e, fmt.Errorf("key field %q: %w", topic.KeyName, err)
		}
	}
	if topic.TimeField != "" {
		err = topic.Admit(&e)
	} else {
		err = topic.AdmitRow(&e)
	}
	return e, err
}
