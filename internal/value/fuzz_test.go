package value_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
)

func FuzzStored(f *testing.F) {
	for _, v := range []value.Value{value.Text("é\xff"), value.Int(-1), value.Float(0.5), value.Bytes(nil), value.FromValidJSON("{\"a\":\n[1]}")} {
		f.Add(string(value.Append(nil, v)))
	}
	f.Add("\x02short")
	f.Add("\x05{\"a\":")
	f.Add("\x09")
	f.Fuzz(func(t *testing.T, stored string) {
		v := value.Load(stored)
		shown := v.String()
		_, _ = v.Kind().String(), value.Field(v, "a")
		if value.Check(stored) == nil && (string(value.Append(nil, v)) != stored || !json.Valid([]byte(shown)) || strings.Contains(shown, "\n")) {
			t.Fatalf("it passes the check, and shows as %q", shown)
		}
	})
}

func FuzzParseJSON(f *testing.F) {
	for _, text := range []string{` {"a": [1, "\ud83d"], "b": null} `, `1e999`, `-0`, `"a"`, `99999999999999999999`, `[1,]`} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		v, err := value.ParseJSON(text)
		valid := json.Valid([]byte(text))
		switch {
		case err == nil && !valid:
			t.Fatal("it took what is not JSON")
		case err == nil && value.Check(string(value.Append(nil, v))) != nil:
			t.Fatal("the server would refuse the value")
		case err != nil && valid && len(text) < limit.Depth && strings.ToValidUTF8(text, "") == text:
			t.Fatal(err)
		}
	})
}
