package service

import (
	"context"
	_ "embed"
	"errors"
	"strings"
	"sync"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/wire"
)

// The methods of EventService.
const (
	Process = "process"
	Consume = "consume"
)

// EventServices are the names under which EventService is served. Siddhi sends only the first, and so do sinks.
var EventServices = []string{
	"eventservice.EventService", "org.wso2.grpc.EventService", "org.wso2.grpc.eventservice.EventService",
	"org.gdn.grpc.EventService", "EventService",
}

// The headers that mean something to a connector.
const (
	StreamID = "stream.id"
	Sequence = "sequence"
	// MessageID is the property that pairs a request with its answer. It is never sent, as Siddhi would lose the call.
	MessageID = "message.id"
	// ID is the same on every delivery of an event.
	ID = "idempotency-key"
	// IDs is ID for a stream of messages that have no headers: one for each, in order, with commas between.
	IDs = "idempotency-keys"
)

//go:embed eventservice.proto
var eventProto string

// EventFiles describes EventService under each of its names. They stay out of the global registry, where a
// program that embeds the server may have its own copy.
var EventFiles = sync.OnceValue(func() *protoregistry.Files {
	sources, paths := map[string]string{}, []string{}
	for _, name := range EventServices {
		declaration := ""
		if prefix, ok := strings.CutSuffix(name, ".EventService"); ok {
			declaration = "package " + prefix + ";"
		}
		sources[name+".proto"], paths = strings.Replace(eventProto, "package eventservice;", declaration, 1), append(paths, name+".proto")
	}
	resolver := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(sources)}
	compiled, err := (&protocompile.Compiler{Resolver: protocompile.WithStandardImports(resolver)}).Compile(context.Background(), paths...)
	files := new(protoregistry.Files)
	for _, file := range compiled {
		err = errors.Join(err, files.RegisterFile(file))
	}
	if err != nil {
		panic(err)
	}
	return files
})

// Event is EventService's message. It is coded by hand, to spare each event a map and reflection.
type Event struct {
	Payload string
	Headers Headers
}

// Header is a name and its value.
type Header struct{ Name, Value string }

// Headers is a short list in which the last of a name counts, as in a protobuf map.
type Headers []Header

// Lookup returns the value of a header.
func (h Headers) Lookup(name string) (string, bool) {
	for i := len(h) - 1; i >= 0; i-- {
		if h[i].Name == name {
			return h[i].Value, true
		}
	}
	return "", false
}

// Get is Lookup where an empty header is as good as none.
func (h Headers) Get(name string) string {
	text, _ := h.Lookup(name)
	return text
}

// Marshal returns the message's bytes.
func (e Event) Marshal() []byte {
	b := appendText(make([]byte, 0, len(e.Payload)+8+64*len(e.Headers)), 1, e.Payload)
	for _, h := range e.Headers {
		size := 2 + protowire.SizeBytes(len(h.Name)) + protowire.SizeBytes(len(h.Value))
		b = protowire.AppendVarint(protowire.AppendTag(b, 2, protowire.BytesType), uint64(size))
		b = appendText(appendText(b, 1, h.Name), 2, h.Value)
	}
	return b
}

func appendText(b []byte, field protowire.Number, text string) []byte {
	return protowire.AppendString(protowire.AppendTag(b, field, protowire.BytesType), text)
}

var errNotEvent = errors.New("the message is not an Event of EventService")

// Unmarshal reads a message, whose memory e then shares. It reuses e's list of headers.
func (e *Event) Unmarshal(b []byte) error {
	e.Payload, e.Headers = "", e.Headers[:0]
	return eachText(b, func(field protowire.Number, text []byte) error {
		switch field {
		case 1:
			e.Payload = wire.View(text)
		case 2:
			var h Header
			err := eachText(text, func(field protowire.Number, text []byte) error {
				switch field {
				case 1:
					h.Name = wire.View(text)
				case 2:
					h.Value = wire.View(text)
				}
				return nil
			})
			e.Headers = append(e.Headers, h)
			return err
		}
		return nil
	})
}

// eachText visits the length-delimited fields of a message, and steps over the others.
func eachText(b []byte, visit func(protowire.Number, []byte) error) error {
	for len(b) > 0 {
		field, kind, n := protowire.ConsumeTag(b)
		if n < 0 {
			return errNotEvent
		}
		size := protowire.ConsumeFieldValue(field, kind, b[n:])
		if size < 0 {
			return errNotEvent
		}
		if kind == protowire.BytesType {
			text, _ := protowire.ConsumeBytes(b[n:])
			if err := visit(field, text); err != nil {
				return err
			}
		}
		b = b[n+size:]
	}
	return nil
}
