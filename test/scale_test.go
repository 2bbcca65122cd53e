package test

import (
	"fmt"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
)

// These tests measure the whole process, so they do not run in parallel.

// filling asks for the map entries or the timers numbered From up to To.
type filling struct{ From, To int }

var scaleApp = oneTable("", "entries", "timers", "update", "note")

var scaleActions = handler.Actions{
	"note": note,
	"on": act(func(g *handler.Grain, m handler.Message) {
		g.SetTimer("t", m.Time.Add(time.Duration(m.Payload.Int())*time.Second), "note", m.Payload)
	}),
	"timers": handler.Typed(func(g *handler.Grain, m handler.Message, f filling) error {
		for i := f.From; i < f.To; i++ {
			g.SetTimer(fmt.Sprint(i), m.Time.Add(time.Duration(1+i)*time.Second), "note", handler.Int(int64(i)))
		}
		return nil
	}),
	"entries": handler.Typed(func(g *handler.Grain, _ handler.Message, f filling) error {
		for i := f.From; i < f.To; i++ {
			g.Map("m").Put(fmt.Sprint(i), handler.Int(1))
		}
		return nil
	}),
	"update": act(func(g *handler.Grain, m handler.Message) {
		entries, key := g.Map("m"), m.Payload.Text()
		entries.Put(key, handler.Int(entries.Get(key).Int()+1))
		g.Reply(handler.Int(int64(entries.Len())))
	}),
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC() // the first leaves what pools hold
	return int64(memory().HeapAlloc)
}

func memory() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

func TestPendingTimersStayOnDisk(t *testing.T) {
	const timers, bytesEach = 50_000, 8 // no more than its due time would take
	r := newRig(t, scaleApp, scaleActions, engine.Config{FS: vfs.Default, Dir: t.TempDir(), MemTableBytes: 256 << 10, Tuning: grain.Tuning{WakePage: 256}})
	heapAfter := func(from, to int) int64 {
		var packed []byte
		for i := from; i < to; i++ {
			packed = append(packed, pack(fmt.Sprint(i), handler.Int(int64(1+i)))...)
		}
		r.appendPacked("in", packed)
		r.invoke("t", "many", "timers", handler.JSON(filling{from, to}))
		r.pass(0)
		r.outage(0) // which empties the cache of grains
		r.pass(time.Second)
		return liveHeap()
	}
	few := heapAfter(0, 1000)
	if grown := heapAfter(1000, 1000+timers) - few; grown > 2*timers*bytesEach {
		t.Errorf("%d more timers take %d more bytes", 2*timers, grown)
	}
	equal(t, "the timers that fired", r.log("t", "0")+" "+r.log("t", "1")+" "+r.log("t", "many"), "1 2 0 1")
}

// It counts the bytes that the process allocates, which grow with all that is read, copied or logged.
func TestUpdateOfALargeMapTouchesOnlyAFewPages(t *testing.T) {
	const entries = 200_000
	r := newRig(t, scaleApp, scaleActions, engine.Config{})
	r.invoke("t", "large", "entries", handler.JSON(filling{0, entries}))
	r.invoke("t", "small", "entries", handler.JSON(filling{0, 10}))
	// Flushes may run meanwhile, so the cheapest of several updates counts.
	cost := func(key string, size int) (cold, warm uint64) {
		update := func(i int) uint64 {
			before := memory().TotalAlloc
			equal(t, "the length", r.invoke("t", key, "update", handler.Text(fmt.Sprint(i*size/10))).Int(), int64(size))
			return memory().TotalAlloc - before
		}
		cold, warm = math.MaxUint64, math.MaxUint64
		for i := 1; i < 10; i++ {
			check(t, r.deploy(scaleApp+fmt.Sprint("description: ", key, i))) // which empties the cache of grains
			cold, warm = min(cold, update(i)), min(warm, update(i))
		}
		return cold, warm
	}
	_, small := cost("small", 10)
	if cold, warm := cost("large", entries); cold > 2*entries || warm > 2*small {
		t.Errorf("an update took %d bytes cold and %d warm, and one of a small map %d", cold, warm, small)
	}
}
