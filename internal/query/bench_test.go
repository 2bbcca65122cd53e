package query_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/virtual"
	"github.com/grainmill/grainmill/internal/wire"
)

// BenchmarkQuery measures an event from its append to the commit of its rows, on the real disk and with no
// network. The clock moves a millisecond for each 500 events.
func BenchmarkQuery(b *testing.B) {
	for _, c := range []struct {
		name, partitionBy, query string
		keys, warmUp             int
	}{
		{"length", "k", "length(100) select k, avg(v) as mean", 10_000, 1_000_000},
		{"timeBatch", "none", "timeBatch(1 sec) select k, avg(v) as mean group by k", 1000, 0},
		{"time", "k", "time(1 sec) select k, sum(v) as total, min(v) as least, max(v) as most", 10_000, 500_000},
		{"size100", "none", "length(100) select sum(v) as total, min(v) as least", 1, 1_000_000},
		{"size1000000", "none", "length(1000000) select sum(v) as total, min(v) as least", 1, 1_000_000},
	} {
		b.Run(c.name, func(b *testing.B) {
			bed := &bed{t: b}
			var err error
			bed.Node, err = virtual.Open(virtual.Config{Dir: b.TempDir(), FS: vfs.Default})
			check(b, err)
			defer bed.Close()
			check(b, bed.deploy("app.yaml", appWith(keyAndValue, action("q", c.partitionBy, "from in#window."+c.query+" insert into out"))))
			payloads := make([]value.Value, 1<<17)
			for i := range payloads {
				payloads[i] = value.FromValidJSON(kv(fmt.Sprint("key", rand.IntN(c.keys)), float64(rand.IntN(100_000))/100))
			}
			feed := func(events int) {
				for i := range events {
					if i%5000 == 0 {
						bed.advance(bed.Now() + 10)
					}
					bed.appendEvent("in", wire.Event{Payload: payloads[i%len(payloads)]})
				}
				bed.settle()
			}
			feed(c.warmUp)
			b.ResetTimer()
			feed(b.N)
			b.StopTimer()
		})
	}
}
