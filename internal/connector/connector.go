// Package connector holds what sources and sinks share. It compiles their descriptions, which is also how an app
// file's are checked; the packages source and sink run them.
package connector

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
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
	} else if !HasSecret(spec.URL) {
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

// findMethod is service.Find, for a connector that needs a response if process is implied.
func findMethod(url, implied string, files *protoregistry.Files) (*service.Method, error) {
	m, err := service.Find(url, implied, files)
	switch {
	case err != nil:
		return nil, err
	case implied == service.Process && (m.Own == nil && m.Name != implied || m.Own != nil && m.Own.IsStreamingClient()):
		return nil, fmt.Errorf("method %s takes a stream, and so has no response for each request; name a unary method, such as process", m.Name)
	case HasSecret(m.Address):
		return m, nil
	}
	return m, CheckAddress(m.Address)
}

// HasSecret reports whether text can be checked only once a server has resolved it.
func HasSecret(text string) bool { return strings.Contains(text, "${") }

// CheckAddress checks HOST:PORT.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 17); err != nil || host == "" || number == 0 || number > 65535 {
		return errors.New("the url needs a host and a port from 1 to 65535, as in 127.0.0.1:8888")
	}
	return nil
}

// ParseListenURL is ParseHTTP for a source.
func ParseListenURL(text string, secure bool) (*url.URL, error) {
	u, err := ParseHTTP(text, secure)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil || u.RawQuery != "":
		return nil, errors.New("a source's url has only a host, a port and a path; for tokens, write `require_auth: true`")
	case u.Scheme == "https" && !secure:
		return nil, errors.New("https needs a certificate; add tls with a cert_file")
	}
	return u, nil
}

// ParseHTTP reads the URL of an http connector, which is secure if it has TLS settings. Errors never repeat it.
func ParseHTTP(text string, secure bool) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case strings.Contains(text, "{{"):
		return nil, errors.New("a url takes no {{field}}; put the field in a header or in the payload")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("write the url as http://HOST:PORT/PATH, or with https")
	case secure && u.Scheme == "http":
		return nil, errors.New("it has tls settings, and its url begins with http://; write https://")
	}
	return u, nil
}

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
