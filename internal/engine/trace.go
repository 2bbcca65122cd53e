package engine

import (
	"github.com/cespare/xxhash/v2"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
)

// stamp gives a request's trace context to its events. Past the size of a full batch they go without, so that
// tracing never has a request refused. What is malformed is left for the checks that follow.
func stamp(packed []byte, t wire.Trace) []byte {
	if t.Parent == "" {
		return packed
	}
	var e wire.Event
	out, bare := make([]byte, 0, len(packed)+1024), wire.Headers("").Traced(t, limit.Headers)
	rest := wire.View(packed)
	for r := wire.NewReader(rest); r.More() && len(out)+len(rest)+len(bare)+8 <= limit.Batch && r.CheckedEvent(&e) == nil; rest = r.Rest() {
		if e.Headers == "" {
			e.Headers = bare
		} else {
			e.Headers = e.Headers.Traced(t, limit.Headers)
		}
		out = wire.AppendEvent(out, &e)
	}
	return append(out, rest...)
}

// hash leaves out trace context, since each retry of a request has a span of its own.
func (b *batch) hash(events string) uint64 {
	if !b.traced {
		return xxhash.Sum64String(events)
	}
	var (
		e       wire.Event
		scratch []byte
	)
	digest := xxhash.New()
	for r := wire.NewReader(events); r.More(); {
		_ = r.CheckedEvent(&e) // split has listed the bad ones
		e.Headers = e.Headers.Untraced()
		scratch = wire.AppendEvent(scratch[:0], &e)
		_, _ = digest.Write(scratch) // a digest takes any write
	}
	return digest.Sum64()
}
