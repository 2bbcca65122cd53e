package query_test

import (
	"testing"

	"github.com/grainmill/grainmill/internal/query/vector"
)

func TestVectors(t *testing.T) {
	for _, v := range vector.Load(t) {
		t.Run(v.Name, func(t *testing.T) {
			b := startFile(t, "case.siddhi", v.Siddhi())
			for _, e := range v.Input {
				b.advance(e.TS)
				b.append("S", string(e.Data))
			}
			b.advance(v.AdvanceTo)
			var got []vector.Row
			for _, r := range b.rows("Out") {
				got = append(got, vector.Row{At: r.At, TS: r.Time, Key: r.Key, Expired: r.Expired, Data: []byte(r.Payload)})
			}
			v.Compare(t, got)
		})
	}
}
