package connector

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
)

// Sink is a sink that has been checked against its app.
type Sink struct {
	*app.Sink
	From   *app.Topic
	Method *service.Method // of its gRPC endpoint, or of the source that it answers
	Encode mapper.Encoder

	// Inline headers travel in an Event of EventService. Outer ones are HTTP headers or gRPC metadata.
	Inline, Outer Headers

	MessageID *mapper.Template // nil if the id is in a header of the event
	Into      *app.Topic       // of responses
	Response  *mapper.Decoder
}

// CompileSink checks a sink. The files are the app's descriptors.
func CompileSink(a *app.App, spec *app.Sink, files *protoregistry.Files) (_ *Sink, err error) {
	s := &Sink{Sink: spec}
	if s.From, err = a.Topic(spec.Topic); err != nil {
		return nil, err
	}
	mapping := spec.Map
	switch spec.Type {
	case app.HTTP:
		if !hasSecret(spec.URL) {
			_, err = ParseHTTP(spec.URL, spec.TLS != nil)
		}
	case app.GRPC:
		s.Method, err = findMethod(spec.URL, service.Consume, files)
	case app.GRPCCall:
		s.Method, err = findMethod(spec.URL, service.Process, files)
	case app.ServiceResponse:
		mapping, err = s.pair(a, files)
	}
	if err == nil {
		err = s.compileHeaders()
	}
	if err != nil {
		return nil, err
	}
	var written, read protoreflect.MessageDescriptor
	if s.Method != nil {
		if written, read = s.Method.Messages(); spec.Type == app.ServiceResponse {
			written = read
		}
		if spec.Streaming && !s.Streams() {
			return nil, fmt.Errorf("method %s is unary, so it takes no stream; remove streaming", s.Method.Name)
		}
	}
	elsewhere := s.Outer.fields()
	if s.MessageID != nil {
		elsewhere = append(elsewhere, s.MessageID.Fields()...)
	}
	s.Encode, err = newMapper(mapper.NewEncoder, mapper.Spec{
		Mapping: mapping, Schema: s.From.Schema, Message: written, Spare: func(name string) bool { return slices.Contains(elsewhere, name) },
	})
	if err != nil {
		return nil, fmt.Errorf("map: %w", err)
	}
	if spec.Type == app.GRPCCall {
		err = s.compileResponse(a, read)
	}
	return s, err
}

// Streams reports whether the method takes a stream of requests, and may be trusted to read them all. Siddhi
// answers consume with OK after one message and drops the rest, so there the sink has to be told.
func (s *Sink) Streams() bool {
	if s.Type != app.GRPC {
		return false
	}
	if s.Method.Own == nil {
		return s.Streaming && s.Method.Name == service.Consume
	}
	return s.Method.Own.IsStreamingClient()
}

// pair finds the source whose calls the sink answers, and returns the mapping of the answers.
func (s *Sink) pair(a *app.App, files *protoregistry.Files) (_ app.Mapping, err error) {
	i := slices.IndexFunc(a.Sources, func(x *app.Source) bool { return x.Name == s.Source })
	if i < 0 || a.Sources[i].Type != app.GRPCService || a.Sources[i].Topic == "" {
		return s.Map, fmt.Errorf("there is no source %q of type grpc-service that feeds a topic; name the one whose calls this sink answers", s.Source)
	}
	if s.Method, err = sourceMethod(a.Sources[i], files); err != nil {
		return s.Map, fmt.Errorf("source %s: %w", s.Source, err)
	}
	if s.Sink.MessageID != "" {
		if s.MessageID, err = mapper.ParseTemplate(s.Sink.MessageID, s.From.Schema); err == nil && len(s.MessageID.Fields()) == 0 {
			err = errors.New("message_id names no field, so it would match no call; write it as {{field}}")
		}
	}
	return answering(s.Map, a.Sources[i].Map), err
}

func (s *Sink) compileHeaders() error {
	headers := &s.Outer
	if s.Method != nil && s.Method.Own == nil {
		headers = &s.Inline
	}
	s.Outer.outer, s.Outer.grpc = true, s.Method != nil
	return errors.Join(headers.add(s.Headers, s.From.Schema), s.Outer.add(s.Metadata, s.From.Schema))
}

func (s *Sink) compileResponse(a *app.App, message protoreflect.MessageDescriptor) (err error) {
	if s.Into, err = a.Topic(s.ResponseTopic); err != nil {
		return err
	}
	s.Response, err = newMapper(mapper.NewDecoder, mapper.Spec{
		Mapping: answering(s.ResponseMap, s.Map), Schema: s.Into.Schema, Message: message,
		Spare: func(name string) bool { return s.From.Schema == nil || s.From.Schema.Index(name) >= 0 },
	})
	if err != nil {
		return fmt.Errorf("response_map: %w", err)
	}
	return nil
}
