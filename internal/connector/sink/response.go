package sink

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// responseHeader marks a response that lands in the topic of its own request, or the sink would send it again.
const responseHeader = "grainmill-response-of"

// exchange is a request and its response. It is the payload of the dead letter of a response that cannot be
// read, so that a retry reads it again and makes no second call.
type exchange struct {
	Key        []byte            `json:"key"`
	Request    value.Value       `json:"request"`
	Response   string            `json:"response,omitempty"`
	Binary     []byte            `json:"response_bytes,omitempty"` // in place of a Response that is not text
	Properties map[string]string `json:"properties,omitempty"`

	requestHeaders  map[string]string
	responseHeaders service.Headers
}

func exchangeOf(m *turn.Message, response service.Event) *exchange {
	return &exchange{Key: wire.Bytes(m.Key), Request: m.Payload, Response: response.Payload, requestHeaders: m.Headers, responseHeaders: response.Headers}
}

func (x *exchange) property(name string) (string, bool) {
	if text, ok := x.Properties[name]; ok {
		return text, true
	}
	if text, ok := x.responseHeaders.Lookup(name); ok {
		return text, true
	}
	return x.responseHeaders.Lookup(strings.ToLower(name))
}

// publish publishes all the events of the response, or none.
func (x *exchange) publish(t *turn.Turn, s *connector.Sink) error {
	headers := map[string]string{}
	for name, text := range x.requestHeaders {
		if !strings.HasPrefix(name, connector.OwnHeaders) {
			headers[name] = text
		}
	}
	if s.ResponseTopic == s.Topic {
		headers[responseHeader] = s.Name
	}
	var events []wire.Event
	origin, packed := mapper.Origin{Property: x.property, Request: x.Request}, wire.MakeHeaders(headers)
	err := s.Response.Decode(x.Response+string(x.Binary), origin, func(payload value.Value) error {
		e, err := connector.EventOf(s.Into, wire.Event{Key: string(x.Key), Payload: payload, Headers: packed})
		events = append(events, e)
		return err
	})
	if err != nil {
		return fmt.Errorf("the endpoint took the event, and its response does not fit topic %s: %w", s.ResponseTopic, err)
	}
	for _, e := range events {
		t.Publish(s.ResponseTopic, e)
	}
	return nil
}

// record publishes a response in the turn that made its call, and so exactly once.
func record(t *turn.Turn, s *connector.Sink, x *exchange, clean func(error) error) {
	cause := x.publish(t, s)
	if cause == nil {
		return
	}
	if !utf8.ValidString(x.Response) {
		x.Response, x.Binary = "", []byte(x.Response)
	}
	x.Properties = map[string]string{}
	for _, h := range x.responseHeaders {
		x.Properties[h.Name] = h.Value
	}
	maps.DeleteFunc(x.Properties, func(name, _ string) bool {
		return connector.IsCredential(name) && !slices.Contains(s.Response.Properties, name)
	})
	letter, err := value.Marshal(x)
	turn.Misuse(err)
	t.Bury(connector.Record, letter, t.Headers(), clean(cause))
}

func rereading(s *connector.Sink) turn.Func {
	return func(t *turn.Turn, m *turn.Message) error {
		x := &exchange{requestHeaders: m.Headers}
		err := m.Payload.Decode(x)
		if err == nil {
			err = x.publish(t, s)
		}
		if err != nil {
			return &turn.Rejection{Err: err}
		}
		return nil
	}
}
