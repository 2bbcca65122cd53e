// Package heap sets the garbage collector's pace for a process that moves many short-lived buffers.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
)

// headroom is the least that the heap may grow between collections. With Go's default, a small heap
// that passes 200 MB of frames a second would be collected dozens of times a second.
const headroom = 64 << 20

var once sync.Once

// Tune gives the collector its headroom, unless GOGC says otherwise. Only a main package should call it.
func Tune() {
	if os.Getenv("GOGC") == "" {
		once.Do(func() { retune(0) })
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
