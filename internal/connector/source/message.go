package source

import (
	"strings"

	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/wire"
)

// message is what has arrived at an inlet.
type message struct {
	body      string
	headers   service.Headers                  // of an Event of EventService
	transport func(name string) (string, bool) // gRPC metadata or HTTP headers
	id        string                           // its idempotency key, if it has one
	messageID string                           // at a grpc-service source
}

func (m *message) property(name string) (string, bool) {
	if m.messageID != "" && (name == service.MessageID || name == "messageId") {
		return m.messageID, true
	}
	if m.transport != nil {
		if text, ok := m.transport(name); ok {
			return text, true
		}
	}
	return m.headers.Lookup(name)
}

// keptHeaders returns the headers that stay with the events: not those that steered the message, nor credentials.
func (m *message) keptHeaders() (kept map[string]string) {
	keep := func(name, text string) {
		if kept == nil {
			kept = map[string]string{}
		}
		kept[strings.ToValidUTF8(name, "\uFFFD")] = strings.ToValidUTF8(text, "\uFFFD")
	}
	for _, h := range m.headers {
		switch h.Name {
		case service.StreamID, service.Sequence, service.ID, service.MessageID:
		default:
			if !strings.HasPrefix(h.Name, connector.OwnHeaders) && !connector.IsCredential(h.Name) {
				keep(h.Name, h.Value)
			}
		}
	}
	if m.messageID != "" {
		keep(service.MessageID, m.messageID)
	}
	return kept
}

// trace returns the trace context of the message's request.
func (m *message) trace() wire.Trace {
	if m.transport != nil {
		if parent, ok := m.transport(wire.TraceParent); ok {
			state, _ := m.transport(wire.TraceState)
			return wire.NewTrace(parent, state)
		}
	}
	return wire.Trace{}
}
