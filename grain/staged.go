package grain

import (
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// staged is a few events of one table on their way to their mailboxes. Gathering them lets the cache misses on
// their grains overlap.
type staged struct {
	keys     []string
	messages []byte
}

// stagedBytes keeps the messages themselves in the cache.
const stagedBytes = 16 << 10

// stage returns the size of the message. The key must last until enqueueStaged.
func (d *Dispatcher) stage(t *tableState, key string, m *wire.Message) int {
	s := &d.staged
	start := len(s.messages)
	s.keys, s.messages = append(s.keys, key), wire.AppendMessage(s.messages, m)
	size := len(s.messages) - start
	if len(s.keys) == warm.Few || len(s.messages) >= stagedBytes {
		d.enqueueStaged(t)
	}
	return size
}

func (d *Dispatcher) enqueueStaged(t *tableState) {
	s := &d.staged
	if t.grains.Len() > warm.Few {
		var few [warm.Few]*grain
		warmMailboxes(t.grains.Guess(few[:0], s.keys))
	}
	rest := wire.View(s.messages)
	for _, key := range s.keys {
		size := wire.MessageSize(rest)
		d.enqueue(t, key, rest[:size])
		rest = rest[size:]
	}
	clear(s.keys)
	s.keys, s.messages = s.keys[:0], s.messages[:0]
}

// warmMailboxes loads the grains' keys, and where their next messages go.
func warmMailboxes(grains []*grain) {
	warmGrains(grains)
	sum := 0
	for _, g := range grains {
		sum += warm.Start(g.key) + warm.Start(wire.View(g.back[len(g.back):min(cap(g.back), len(g.back)+2*warm.LineBytes)]))
	}
	warm.Keep(uint64(sum))
}
