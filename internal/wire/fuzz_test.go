package wire_test

import (
	"bytes"
	"reflect"
	"testing"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// settles checks that what any bytes decode to survives being encoded and decoded again.
func settles[T any](t *testing.T, data []byte, read func(*wire.Reader, *T), write func([]byte, *T) []byte) {
	t.Helper()
	var first, second T
	r := wire.NewReader(string(data))
	if read(&r, &first); r.Err() != nil {
		return
	}
	r = wire.NewReader(string(write(nil, &first)))
	if read(&r, &second); r.Err() != nil || r.More() || !reflect.DeepEqual(first, second) {
		t.Fatalf("%+v came back as %+v (%v)", first, second, r.Err())
	}
}

var headers = wire.MakeHeaders(map[string]string{"a": "b"})

func FuzzEvent(f *testing.F) {
	f.Add(wire.AppendEvent(nil, &wire.Event{Key: "k", Payload: value.FromValidJSON(`{"a":[1]}`), Headers: headers, ID: "i", HasAt: true, HasTime: true}))
	f.Add([]byte{0, 0, 2, byte(value.KindInt), 1})
	f.Fuzz(func(t *testing.T, data []byte) {
		settles(t, data, (*wire.Reader).Event, wire.AppendEvent)
		var checked, trusted wire.Event
		r, again := wire.NewReader(string(data)), wire.NewReader(string(data))
		if again.Event(&trusted); r.CheckedEvent(&checked) == nil && (checked != trusted || r.Rest() != again.Rest()) {
			t.Fatalf("checked %+v, but trusted %+v", checked, trusted)
		}
		trusted.Headers.Map()
	})
}

func FuzzMessage(f *testing.F) {
	f.Add(wire.AppendMessage(nil, &wire.Message{Time: 1, HasKey: true, Headers: headers, Caller: wire.GrainCaller(1, "k", "r"), Ref: "r", Cookie: value.Int(1)}))
	f.Add(make([]byte, 40))
	f.Fuzz(func(t *testing.T, data []byte) {
		settles(t, data, func(r *wire.Reader, m *wire.Message) {
			if encoded := r.Message(); r.Err() == nil {
				wire.NextMessage(encoded, m)
			}
		}, wire.AppendMessage)
	})
}

func FuzzLink(f *testing.F) {
	f.Add(wire.AppendJob(nil, &wire.Job{Key: "k", Messages: "m", Retry: &wire.Retry{Verdict: "v"}}))
	f.Add(wire.AppendResult(nil, &wire.Result{Effects: "e", Stop: wire.StopFailed, Error: "e"}))
	f.Add([]byte("stray text"))
	f.Fuzz(func(t *testing.T, data []byte) {
		settles(t, data, (*wire.Reader).Job, wire.AppendJob)
		settles(t, data, (*wire.Reader).Result, wire.AppendResult)
		settles(t, data, func(r *wire.Reader, q *wire.Read) { *q = r.Read() }, func(b []byte, q *wire.Read) []byte { return wire.AppendRead(b, *q) })
		if len(data) > 3 && data[3] < 0x40 { // a size that is allowed, but slow to allocate
			data[2], data[3] = 0, 0
		}
		if frame, err := wire.ReadFrame(bytes.NewReader(data)); err == nil {
			if _, _, body := wire.OpenFrame(frame); !bytes.HasSuffix(data[:len(frame)], []byte(body.Rest())) {
				t.Fatalf("the body is %q", body.Rest())
			}
		}
	})
}

// A reply token is a Caller in base64.
func FuzzCaller(f *testing.F) {
	f.Add(string(wire.GrainCaller(7, "key", "ref")))
	f.Add(wire.WriteRef(wire.SetEntry, "map", "key"))
	f.Fuzz(func(t *testing.T, text string) {
		if table, key, ref, ok := wire.Caller(text).Grain(); ok {
			if table2, key2, ref2, ok := wire.GrainCaller(table, key, ref).Grain(); !ok || table2 != table || key2 != key || ref2 != ref {
				t.Fatal("the caller changed")
			}
		}
		ref := wire.WriteRef(wire.ParseWriteRef(text))
		if wire.WriteRef(wire.ParseWriteRef(ref)) != ref {
			t.Fatal("the write changed")
		}
	})
}
