package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

func FuzzSchemaAndRow(f *testing.F) {
	f.Add("s string, i int, l long, f float, d double, b bool", `{"s":"é\n","i":1,"l":-2,"f":0.1,"d":1e300,"b":true}`)
	f.Add("`a b` string, n long", `{ "n": 12.0, "a b": null, "more": [] }`)
	f.Fuzz(func(t *testing.T, text, payload string) {
		s, err := schema.Parse(text)
		if err != nil {
			return
		}
		if again, err := schema.Parse(s.String()); err != nil || again.String() != s.String() {
			t.Fatalf("%s came back as %s (%v)", s, again, err)
		}
		v, err := value.ParseJSON(payload)
		row := make(schema.Row, len(s))
		if err != nil || s.Decode(v, row) != nil {
			return
		}
		encoded := s.Encoder()(nil, row)
		if !json.Valid(encoded) {
			t.Fatalf("the row is %s", encoded)
		}
		if err := s.Decode(value.FromValidJSON(string(encoded)), row); err != nil || string(s.Encoder()(nil, row)) != string(encoded) {
			t.Fatalf("%s came back as %v (%v)", encoded, row, err)
		}
	})
}
