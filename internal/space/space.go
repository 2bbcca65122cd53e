// Package space watches how full the data directory's disk is.
//
// A write that fails for lack of space stops the node, and the flushes and compactions that give space back
// need some themselves. So a node keeps a reserve, and gives up work in steps as that shrinks.
package space

import (
	"log/slog"
	"math"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/limit"
)

// Level says how much of the reserve is left. Each level also has the effects of those before it.
type Level uint8

// The levels. The numbers pass between nodes.
const (
	Ample     Level = iota
	Low             // under the reserve: writes from outside are refused, except deletes
	Critical        // under half of it: turns wait
	Exhausted       // under a quarter: a follower takes nothing from its leaders
)

var effects = [...]string{
	Low:       "writes from outside are refused",
	Critical:  "writes from outside are refused, and turns wait",
	Exhausted: "writes from outside are refused, turns wait, and this node's replicas fall behind",
}

// fresh is how long a reading is used.
const fresh = 10 * time.Millisecond

// Gauge reads a disk when it is asked, and logs each change of level. It is safe for concurrent use.
type Gauge struct {
	fs     vfs.FS
	dir    string
	logger *slog.Logger
	began  time.Time

	due   atomic.Int64 // for the next reading, since began
	level atomic.Uint32
}

// NewGauge makes a gauge for the disk of a directory.
func NewGauge(fs vfs.FS, dir string, logger *slog.Logger) *Gauge {
	g := &Gauge{fs: fs, dir: dir, logger: logger, began: time.Now()}
	g.Level()
	return g
}

// Level returns the disk's level.
func (g *Gauge) Level() Level {
	if now, due := time.Since(g.began), g.due.Load(); int64(now) >= due && g.due.CompareAndSwap(due, int64(now+fresh)) {
		g.measure()
	}
	return Level(g.level.Load())
}

func (g *Gauge) measure() {
	free, reserve := g.read()
	level := Ample
	for next := reserve; level < Exhausted && free < next; next /= 2 {
		level++
	}
	switch before := Level(g.level.Swap(uint32(level))); level {
	case before:
	case Ample:
		g.logger.Info("the disk has room again", "dir", g.dir, "free_mib", free>>20)
	default:
		g.logger.Error("the disk is nearly full: "+effects[level], "dir", g.dir, "free_mib", free>>20, "reserve_mib", reserve>>20)
	}
}

// Spare returns how many bytes can be written before the disk is Exhausted.
func (g *Gauge) Spare() int64 {
	free, reserve := g.read()
	return free - reserve/4
}

// Free returns how many bytes can be written at all.
func (g *Gauge) Free() int64 {
	free, _ := g.read()
	return free
}

// read counts a filesystem that has no size, as one in memory, as endless.
func (g *Gauge) read() (free, reserve int64) {
	usage, err := g.fs.GetDiskUsage(g.dir)
	if err != nil || usage.TotalBytes == 0 {
		return math.MaxInt64, 0
	}
	total := int64(min(usage.TotalBytes, math.MaxInt64))
	return int64(min(usage.AvailBytes, math.MaxInt64)), min(max(total/10, limit.LeastReserve), limit.Reserve, total/2)
}
