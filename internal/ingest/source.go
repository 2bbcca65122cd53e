// Package ingest turns files of records into events and writes, for the commands and the HTTP API, and
// feeds them to a server in batches.
package ingest

import (
	"io"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Item is what one record comes to: an event, or a write.
type Item struct {
	Key    string
	Value  value.Value
	ID     string // of an event
	MapKey string // of a write to a map
	Line   int
}

// Size is about what the item adds to a request.
func (i *Item) Size() int { return 32 + len(i.Key) + value.Size(i.Value) + len(i.ID) + len(i.MapKey) }

// Source returns the next item, or io.EOF after the last.
type Source func() (Item, error)

// Events reads events for a topic.
func Events(r io.Reader, format records.Format, a *app.App, topicName string, keying records.Keying) (Source, error) {
	topic, err := a.Topic(topicName)
	if err != nil {
		return nil, err
	}
	keyer, err := records.NewKeyer(topic, keying)
	if err != nil {
		return nil, err
	}
	options := records.Options{Format: format, Required: keyer.Fields(), Types: map[string]schema.Type{}}
	for _, s := range a.Subscriptions {
		if s.Topic == topic.Name && s.KeyField != "" {
			options.Optional = append(options.Optional, s.KeyField)
		}
	}
	for _, field := range topic.Schema {
		options.Required = append(options.Required, field.Name)
		options.Types[field.Name] = field.Type
	}
	reader := records.NewReader(r, options)
	var e wire.Event
	return func() (Item, error) {
		record, err := reader.Next()
		if err == nil {
			err = keyer.Event(record, &e)
		}
		return Item{Key: e.Key, Value: e.Payload, ID: e.ID, Line: record.Line}, err
	}, nil
}
