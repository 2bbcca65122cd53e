package connector

import (
	"errors"
	"fmt"
	"net"
	"net/url"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
)

// ErrExposed refuses a source that anyone on the network could write to, unless its app says so.
var ErrExposed = errors.New("its host is not loopback, so it needs tls, and its callers a token or a client certificate; " +
	"add tls, listen on 127.0.0.1, or let anyone in with `allow_anonymous: true` (in a .siddhi file, allow.anonymous='true')")

// Source is a source that has been checked against its app.
type Source struct {
	*app.Source
	Into    *app.Topic      // where its events go; for an action, a stand-in that only keys them
	Method  *service.Method // nil for HTTP
	Decoder *mapper.Decoder
	Reply   mapper.Encoder // of an action's reply
	Files   *protoregistry.Files
}

// CompileSource checks a source. The files are the app's descriptors.
func CompileSource(a *app.App, spec *app.Source, files *protoregistry.Files) (_ *Source, err error) {
	s := &Source{Source: spec, Files: files}
	if s.Into, err = destination(a, spec); err != nil {
		return nil, err
	}
	var request, response protoreflect.MessageDescriptor
	var address string
	if spec.Type != app.HTTP {
		if s.Method, err = sourceMethod(spec, files); err != nil {
			return nil, err
		}
		request, response = s.Method.Messages()
		address = s.Method.Address
	} else if !hasSecret(spec.URL) {
		u, err := ParseListenURL(spec.URL, spec.TLS != nil)
		if err != nil {
			return nil, err
		}
		address = u.Host
	}
	// A server checks again, with names and secrets resolved.
	if ip := net.ParseIP((&url.URL{Host: address}).Hostname()); ip != nil && !ip.IsLoopback() && spec.TLS == nil && !spec.AllowAnonymous {
		return nil, ErrExposed
	}
	if s.Decoder, err = newMapper(mapper.NewDecoder, mapper.Spec{Mapping: spec.Map, Schema: s.Into.Schema, Message: request}); err != nil {
		return nil, fmt.Errorf("map: %w", err)
	}
	if spec.Action != "" {
		if s.Reply, err = newMapper(mapper.NewEncoder, mapper.Spec{Mapping: answering(spec.ResponseMap, spec.Map), Message: response}); err != nil {
			return nil, fmt.Errorf("response_map: %w", err)
		}
	}
	return s, nil
}

func destination(a *app.App, spec *app.Source) (*app.Topic, error) {
	if spec.Action == "" {
		topic, err := a.Topic(spec.Topic)
		if err == nil && topic.KeyType == app.KeyLong && topic.KeyName == "" {
			err = fmt.Errorf("topic %s has long keys and no key_name; name the field that keys its events", topic.Name)
		}
		return topic, err
	}
	action, err := a.Action(spec.Table, spec.Action)
	if err != nil {
		return nil, err
	}
	if action.Internal || action.Type != app.TypeGo {
		return nil, fmt.Errorf("action %s takes no outside calls; name a Go action that is not internal", action.Name)
	}
	table, err := a.Table(spec.Table)
	if err != nil {
		return nil, err
	}
	if table.KeyType == app.KeyLong && spec.KeyField == "" {
		return nil, fmt.Errorf("table %s has long keys; add key_field, naming the field that picks the grain", table.Name)
	}
	return &app.Topic{Name: table.Name, KeyName: spec.KeyField, KeyType: table.KeyType}, nil
}

func sourceMethod(spec *app.Source, files *protoregistry.Files) (*service.Method, error) {
	implied := service.Consume
	if spec.Type == app.GRPCService {
		implied = service.Process
	}
	if spec.URL == "" {
		return &service.Method{Name: implied}, nil
	}
	return findMethod(spec.URL, implied, files)
}
