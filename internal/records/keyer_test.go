package records_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/wire"
)

func firstEvent(topic app.Topic, keying records.Keying, file string) (e wire.Event, err error) {
	keyer, err := records.NewKeyer(&topic, keying)
	if err != nil {
		return e, err
	}
	record, err := records.NewReader(strings.NewReader(file), records.Options{Required: keyer.Fields()}).Next()
	if err != nil {
		return e, err
	}
	err = keyer.Event(record, &e)
	return e, err
}

func TestKeyer(t *testing.T) {
	var (
		text    = app.Topic{Name: "t", KeyName: "k", KeyType: app.KeyString}
		long    = app.Topic{Name: "t", KeyName: "k", KeyType: app.KeyLong}
		raw     = app.Topic{Name: "t", KeyName: "k", KeyType: app.KeyBytes}
		unkeyed = app.Topic{Name: "t", KeyType: app.KeyString}
	)
	for _, e := range []struct {
		topic      app.Topic
		keying     records.Keying
		file, want string
	}{
		{text, records.Keying{}, `{"k":"a"}`, `"a" "" {"k":"a"}`},
		{text, records.Keying{IDField: "n"}, `{"k":1,"n":2}`, `"1" "2" {"k":1,"n":2}`},
		{text, records.Keying{KeyField: "a.b"}, `{"k":"a","a.b":"c"}`, `"c" "" {"k":"a","a.b":"c"}`},
		{text, records.Keying{Key: new("")}, `{"k":"a"}`, `"" "" {"k":"a"}`},
		{long, records.Keying{Key: new("007")}, `"word"`, `"7" "" "word"`},
		{long, records.Keying{IDField: "n"}, "K;N\n007;x", `"7" "x" {"k":"007","n":"x"}`},
		{raw, records.Keying{}, `{"k":"/wA="}`, `"\xff\x00" "" {"k":"/wA="}`},
		{unkeyed, records.Keying{}, `5`, `"" "" 5`},

		{text, records.Keying{}, "\n{}", `line 2: key field "k": it is missing`},
		{text, records.Keying{}, `5`, `line 1: key field "k": the record is not a JSON object`},
		{long, records.Keying{}, `{"k":"x"}`, `line 1: key field "k": key "x" is not a long`},
		{text, records.Keying{IDField: "n"}, `{"k":"a"}`, `line 1: id field "n": it is missing`},
		{text, records.Keying{IDField: "n"}, `{"k":"a","n":""}`, `line 1: id field "n": it is empty`},
		{text, records.Keying{IDField: "k"}, `{"k":"` + strings.Repeat("x", limit.ID+1) + `"}`, `line 1: the idempotency key is 257 bytes`},
		{text, records.Keying{Key: new("a"), KeyField: "b"}, `{}`, "give a key or a key field, not both"},
		{long, records.Keying{Key: new("a")}, `{}`, `key "a" is not a long`},
		{app.Topic{Name: "t", KeyType: app.KeyLong}, records.Keying{}, `{}`, "t has long keys and no key_name"},
	} {
		event, err := firstEvent(e.topic, e.keying, e.file)
		got := fmt.Sprintf("%q %q %s", event.Key, event.ID, event.Payload)
		if fault.ClassOf(err) == fault.Invalid {
			got = err.Error()
		}
		if !strings.HasPrefix(got, e.want) {
			t.Errorf("%.40q: got %s (%v), want %s", e.file, got, err, e.want)
		}
	}
}

func BenchmarkEvents(b *testing.B) {
	const rows = 100_000
	for name, file := range map[string]string{
		"jsonl":  strings.Repeat(`{"symbol":"WSO2","amount":1234.5,"note":"a line of some length"}`+"\n", rows),
		"spaced": strings.Repeat(`{"symbol": "WSO2", "amount": 1234.5, "note": "a line of some length"}`+"\n", rows),
		"csv":    "symbol,amount,note\n" + strings.Repeat("WSO2,1234.5,a line of some length\n", rows),
	} {
		b.Run(name, func(b *testing.B) {
			keyer, _ := records.NewKeyer(&app.Topic{KeyName: "symbol", KeyType: app.KeyString}, records.Keying{})
			var e wire.Event
			for b.Loop() {
				reader := records.NewReader(strings.NewReader(file), auto)
				for range rows {
					if record, err := reader.Next(); err != nil || keyer.Event(record, &e) != nil {
						b.Fatal(record, err)
					}
				}
			}
			b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "records/s")
		})
	}
}
