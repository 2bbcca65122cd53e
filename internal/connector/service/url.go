// Package service finds the gRPC method that a connector's URL names: one of Siddhi's EventService, or of a
// service that the app describes with its own .proto files.
package service

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Method is a gRPC method at an address.
type Method struct {
	Address  string // host:port, with ${NAME} as written
	Name     string
	Sequence string
	Own      protoreflect.MethodDescriptor // nil for EventService
}

// Path returns the method's name on the wire.
func (m *Method) Path() string {
	if m.Own == nil {
		return "/" + EventServices[0] + "/" + m.Name
	}
	return "/" + string(m.Own.Parent().FullName()) + "/" + m.Name
}

// Messages returns the types of the request and the response, which are nil for EventService.
func (m *Method) Messages() (request, response protoreflect.MessageDescriptor) {
	if m.Own == nil {
		return nil, nil
	}
	return m.Own.Input(), m.Own.Output()
}

func isEventService(name string) bool {
	return slices.ContainsFunc(EventServices, func(known string) bool { return strings.EqualFold(known, name) })
}

func split(url string) (address string, path []string, ok bool) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(url), "://")
	parts := strings.FieldsFunc(rest, func(r rune) bool { return r == '/' })
	if !strings.EqualFold(scheme, "grpc") || len(parts) == 0 || len(parts) > 4 {
		return "", nil, false
	}
	return parts[0], parts[1:], true
}

// NeedsProto reports whether a URL names a service other than EventService.
func NeedsProto(url string) bool {
	_, path, ok := split(url)
	return ok && len(path) > 1 && !isEventService(path[0])
}

// Find reads grpc://HOST:PORT/SERVICE/METHOD[/SEQUENCE], or grpc://HOST:PORT[/SEQUENCE] for EventService's
// implied method. Its errors never repeat the URL.
func Find(url, implied string, files *protoregistry.Files) (*Method, error) {
	address, path, ok := split(url)
	if !ok || strings.Contains(address, "@") || strings.ContainsAny(strings.Join(path, ""), "$?{") {
		return nil, errors.New("write the url as grpc://HOST:PORT/SERVICE/METHOD, with ${NAME} in the host and the port only")
	}
	m := &Method{Address: address, Name: implied}
	if len(path) == 3 || len(path) == 1 && !isEventService(path[0]) {
		m.Sequence = path[len(path)-1]
	}
	if len(path) < 2 {
		return m, nil
	}
	m.Name = path[1]
	if isEventService(path[0]) {
		if m.Name = strings.ToLower(m.Name); m.Name != Process && m.Name != Consume {
			return nil, fmt.Errorf("there is no method %q in EventService; it has process and consume", path[1])
		}
		return m, nil
	}
	if m.Sequence != "" {
		return nil, errors.New("only EventService takes a sequence; end the url with the method")
	}
	own, err := findService(path[0], files)
	if err != nil {
		return nil, err
	}
	var names []string
	for i := range own.Methods().Len() {
		names = append(names, string(own.Methods().Get(i).Name()))
	}
	switch m.Own = own.Methods().ByName(protoreflect.Name(m.Name)); {
	case m.Own == nil:
		return nil, fmt.Errorf("service %s has no method %q; it has %s", own.FullName(), m.Name, strings.Join(names, ", "))
	case m.Own.IsStreamingServer():
		return nil, fmt.Errorf("method %s streams its responses; name one that is unary or streams its requests", m.Name)
	}
	return m, nil
}

// findService takes a service's full name, its Java name, or any name whose last part fits only one, as
// Siddhi's URLs name a Java class and not what is on the wire.
func findService(name string, files *protoregistry.Files) (protoreflect.ServiceDescriptor, error) {
	var all []string
	var matches [3][]protoreflect.ServiceDescriptor
	for file := range files.RangeFiles {
		options, _ := file.Options().(*descriptorpb.FileOptions)
		for i := range file.Services().Len() {
			s := file.Services().Get(i)
			all = append(all, string(s.FullName()))
			for rank, match := range []bool{
				string(s.FullName()) == name, options.GetJavaPackage()+"."+string(s.Name()) == name, protoreflect.FullName(name).Name() == s.Name(),
			} {
				if match {
					matches[rank] = append(matches[rank], s)
				}
			}
		}
	}
	for _, found := range matches {
		if len(found) == 1 {
			return found[0], nil
		}
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no .proto file describes service %s; list its file or its descriptor set under protos (in a .siddhi file, put the file beside it or write @App:protos('FILE'))", name)
	}
	slices.Sort(all)
	return nil, fmt.Errorf("%s names no one service of the app's protos; write one of %s", name, strings.Join(all, ", "))
}
