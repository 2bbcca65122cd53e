package connector_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/testbed"
)

func FuzzParseHeaders(f *testing.F) {
	for text, want := range map[string]string{
		"Content-Type:json": "[{Content-Type json}]", "a:1, b:2,": "[{a 1} {b 2}]", "'a:it's', 'u:x:y,z'": "[{a it's} {u x:y,z}]", " ": "[]",
	} {
		if got := fmt.Sprint(testbed.Must(connector.ParseHeaders(text))); got != want {
			f.Errorf("%s gave %s", text, got)
		}
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		headers, _ := connector.ParseHeaders(text)
		for _, h := range headers {
			if h.Name == "" || !strings.Contains(text, h.Name) || !strings.Contains(text, h.Value) {
				t.Fatalf("%q", headers)
			}
		}
	})
}
