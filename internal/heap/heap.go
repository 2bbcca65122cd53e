// Package heap sets the garbage collector's pace for a process that moves many short-lived buffers.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"time"
)

// headroom is the least that the heap may grow between collections. With Go's default, a small heap
// that passes 200 MB of frames a second would be collected dozens of times a second.
const headroom = 64 << 20

var once sync.Once

// Tune gives the collector its headroom, and has a quiet process give memory back, unless GOGC is set. Only a
// main package should call it.
func Tune() {
	if os.Getenv("GOGC") == "" {
		once.Do(func() { retune(0); go giveBack() })
	}
}

// retune sets the percentage from the live heap, and runs again after the next collection.
func retune(int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	// The runtime scales its 4 MiB floor by the percentage too.
	debug.SetGCPercent(int(max(100, 100*headroom/max(live[0].Value.Uint64(), 4<<20))))
	runtime.AddCleanup(new([32]byte), retune, 0)
}

// A process is quiet in a round in which it allocates less than quietBytes.
const (
	round      = 10 * time.Second
	quietBytes = 16 << 20
	lastRound  = 32
)

// giveBack returns a burst's memory to the system, which the runtime alone does only over many minutes. It
// collects after 1, 2, 4 and so on quiet rounds, since pools and caches let go of theirs later.
func giveBack() {
	samples := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}, {Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	var before uint64
	quiet := 0
	for range time.Tick(round) {
		metrics.Read(samples)
		allocated, held := samples[0].Value.Uint64(), samples[1].Value.Uint64()-samples[2].Value.Uint64()
		if quiet++; allocated-before >= quietBytes {
			quiet = 0
		} else if quiet&(quiet-1) == 0 && quiet <= lastRound && held > headroom {
			debug.FreeOSMemory()
		}
		before = allocated
	}
}
