package grain

import (
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
)

// ErrNoRepeat answers a request that had to be a repeat, and was none.
var ErrNoRepeat = fault.Full.Errorf("the request is new")

// starvedPatience is how often a starved dispatcher looks for space.
const starvedPatience = 100 * time.Millisecond

// starvation keeps turns from filling a disk. Nothing is taken in, and only the grains run whose next message a
// client waits for: deletes, reads of windows, and what was accepted before. Retention goes on.
type starvation struct {
	starved bool
	fasting []*grain
}

func (d *Dispatcher) checkDisk() {
	if d.starved = d.DiskFull != nil && d.DiskFull(); d.starved {
		return
	}
	for _, g := range d.fasting {
		d.ready.push(g)
	}
	d.fasting = nil
}

// fast reports whether it has put a grain aside until there is space.
func (d *Dispatcher) fast(g *grain) bool {
	var m wire.Message
	wire.NextMessage(g.first(), &m)
	if _, fromClient := m.Caller.Client(); fromClient {
		return false
	}
	d.fasting = append(d.fasting, g)
	return true
}
