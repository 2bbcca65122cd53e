package service_test

import (
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/testbed"
)

func compile(files map[string]string, t *testing.T, paths ...string) ([]byte, error) {
	dir, tree := t.TempDir(), fstest.MapFS{}
	for name, content := range files {
		tree[name] = &fstest.MapFile{Data: []byte(content)}
	}
	descriptors, _, err := service.Compile(testbed.Must(dir, os.CopyFS(dir, tree)), paths)
	return descriptors, err
}

func TestCompile(t *testing.T) {
	const types = "syntax = 'proto3';\npackage shop;\nmessage Order { string id = 1; }\n"
	importing := func(path string) string {
		return "syntax = 'proto3';\npackage shop;\nimport '" + path + "';\nimport 'google/protobuf/empty.proto';\nservice Till { rpc Ring(Order) returns (google.protobuf.Empty); }\n"
	}
	set := string(testbed.Must(compile(map[string]string{"a.proto": importing("t.proto"), "t.proto": types}, t, "a.proto")))
	for paths, files := range map[string]map[string]string{
		".":                   {"a.proto": "\uFEFF" + strings.ReplaceAll(importing("t.proto"), "\n", "\r\n"), "t.proto": types, "._a.proto": "\x00"},
		"p":                   {"p/a.proto": importing("sub/t.proto"), "p/sub/t.proto": types},
		"p/a.proto":           {"p/a.proto": importing("t.proto"), "p/t.proto": types},
		"p/a.proto p/t.proto": {"p/a.proto": importing("p/t.proto"), "p/t.proto": types},
		"q/a.proto q/t.proto": {"q/a.proto": importing("t.proto"), "q/t.proto": types},
		"shop.desc":           {"shop.desc": set},
	} {
		descriptors, err := compile(files, t, strings.Fields(paths)...)
		if err != nil {
			t.Errorf("%s: %v", paths, err)
		} else if path := testbed.Must(service.Find("grpc://h:1/com.example.Till/Ring", "", testbed.Must(service.Load(descriptors)))).Path(); path != "/shop.Till/Ring" {
			t.Errorf("%s: %s", paths, path)
		}
	}
	if _, err := compile(map[string]string{"a.proto": "syntax = 'proto3';\nmessage {"}, t, "."); err == nil || !strings.Contains(err.Error(), "a.proto:2") {
		t.Errorf("a syntax error gave %v", err)
	}
}

func takes(b []byte, m proto.Message) (ok bool) {
	defer func() { _ = recover() }() // protobuf panics at some malformed maps
	return proto.Unmarshal(b, m) == nil
}

// The hand-written reader agrees with protobuf's on every message that the latter takes, and so does the writer.
func FuzzEvent(f *testing.F) {
	descriptor := testbed.Must(service.EventFiles().FindDescriptorByName("eventservice.Event")).(protoreflect.MessageDescriptor)
	f.Add(service.Event{Payload: "é", Headers: service.Headers{{Name: "a", Value: "1"}, {}, {Name: "a", Value: strings.Repeat("2", 200)}}}.Marshal())
	f.Add([]byte("\x08\x01\x0a\x01a\x0a\x01b\x12\x00\x1b\x0a\x00\x1c"))
	f.Fuzz(func(t *testing.T, b []byte) {
		var e service.Event
		ownErr := e.Unmarshal(b)
		for _, b := range [][]byte{b, e.Marshal()} {
			m := dynamicpb.NewMessage(descriptor)
			if !takes(b, m) {
				return
			}
			headers := m.Get(descriptor.Fields().Get(1)).Map()
			same := ownErr == nil && m.Get(descriptor.Fields().Get(0)).String() == e.Payload && headers.Len() <= len(e.Headers)
			for _, h := range e.Headers {
				same = same && headers.Get(protoreflect.ValueOfString(h.Name).MapKey()).String() == e.Headers.Get(h.Name)
			}
			if !same {
				t.Fatalf("got %q, %v; want %v", e, ownErr, m)
			}
		}
	})
}
