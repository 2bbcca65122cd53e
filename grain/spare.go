package grain

import (
	"maps"
	"math/bits"
	"time"
)

// spare keeps grains and mailbox buffers for reuse, as nearly every message needs one of each.
type spare struct {
	grains  []*grain
	buffers [largestBuffer + 1][][]byte // by the power of two of their size
	bytes   int
	shedAt  time.Time // zero while there are few grains
}

const (
	smallestBuffer = 8
	largestBuffer  = 20
	spareBytes     = 8 << 20
)

func (s *spare) grain() *grain {
	if len(s.grains) == 0 {
		return new(grain)
	}
	g := s.grains[len(s.grains)-1]
	s.grains = s.grains[:len(s.grains)-1]
	return g
}

func (s *spare) keepGrain(g *grain) {
	if len(s.grains) < 2*epochGrains {
		*g = grain{}
		s.grains = append(s.grains, g)
	}
}

// grow moves b to a buffer with room for n more bytes.
func (s *spare) grow(b []byte, n int) []byte {
	size := max(bits.Len(uint(len(b)+n-1)), smallestBuffer)
	var grown []byte
	if size <= largestBuffer && len(s.buffers[size]) > 0 {
		free := s.buffers[size]
		grown, s.buffers[size] = free[len(free)-1], free[:len(free)-1]
		s.bytes -= cap(grown)
	} else {
		grown = make([]byte, 0, 1<<size)
	}
	grown = append(grown, b...)
	s.keep(b)
	return grown
}

func (s *spare) keep(b []byte) {
	if size := bits.Len(uint(cap(b))) - 1; size >= smallestBuffer && size <= largestBuffer && s.bytes < spareBytes {
		s.buffers[size] = append(s.buffers[size], b[:0])
		s.bytes += cap(b)
	}
}

// A burst of many keys leaves spare grains, and maps and queues that never shrink. They are given up this
// long after, which a dispatcher that is still busy hardly notices.
const (
	shedAfter = 30 * time.Second
	fewGrains = 4096
)

func (d *Dispatcher) shed() {
	switch s := &d.spare; {
	case s.shedAt.IsZero():
		if len(s.grains) > fewGrains {
			s.shedAt = d.wall.Add(shedAfter)
		}
	case !d.wall.Before(s.shedAt):
		*s, d.ready = spare{}, queue{grains: append([]*grain(nil), d.ready.grains[d.ready.next:]...)}
		for _, t := range d.tables {
			t.grains, t.touched = maps.Collect(maps.All(t.grains)), append([]*grain(nil), t.touched...)
		}
	}
}
