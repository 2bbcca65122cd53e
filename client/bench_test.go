package client_test

import (
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

func BenchmarkAppendAsync(b *testing.B) {
	ctx, topic := b.Context(), testbed.Start(b, "run", testbed.DemoApp(b)).Client().Topic("demo", "notes")
	event := client.Event{Key: "key12345", Payload: client.Text(strings.Repeat("x", 92))}
	b.ReportAllocs()
	b.ResetTimer()
	for range b.N {
		if err := topic.AppendAsync(ctx, event); err != nil {
			b.Fatal(err)
		}
	}
	if err := topic.Flush(ctx); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkInvoke(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(strconv.Itoa(callers), func(b *testing.B) {
			counters, payload := testbed.Start(b, "run", testbed.DemoApp(b)).Client().Table("demo", "counters"), addition(1)
			var calls atomic.Int64
			var running sync.WaitGroup
			b.ResetTimer()
			for caller := range callers {
				running.Go(func() {
					for key := strconv.Itoa(caller); calls.Add(1) <= int64(b.N); {
						if _, err := counters.Invoke(b.Context(), key, "add", payload); err != nil {
							b.Error(err)
						}
					}
				})
			}
			running.Wait()
		})
	}
}
