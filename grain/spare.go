package grain

import (
	"math/bits"
	"time"

	"github.com/grainmill/grainmill/internal/warm"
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
	warmEvery      = 16
	spareBytes     = 8 << 20
)

func (s *spare) grain() *grain {
	if len(s.grains) == 0 {
		return new(grain)
	}
	if n := len(s.grains); n%warmEvery == 0 {
		warmGrains(s.grains[n-warmEvery:])
	}
	g := s.grains[len(s.grains)-1]
	s.grains = s.grains[:len(s.grains)-1]
	return g
}

func warmGrains(grains []*grain) {
	var sum uint64
	for _, g := range grains {
		sum += uint64(len(g.key)+len(g.back)+int(g.touched)) + g.parked
	}
	warm.Keep(sum)
}

// warmStarts prepares for the first n bytes of each buffer to be written.
func warmStarts(buffers [][]byte, n int) {
	var sum byte
	for _, b := range buffers {
		for i := 0; i < n; i += warm.LineBytes {
			sum += b[:n][i]
		}
	}
	warm.Keep(uint64(sum))
}

func (s *spare) keepGrain(g *grain) {
	if len(s.grains) < epochGrains {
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
		if len(free)%warmEvery == 0 {
			warmStarts(free[len(free)-warmEvery:], min(len(b)+n, 1<<smallestBuffer))
		}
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
			t.grains.Shrink()
			t.touched = append([]*grain(nil), t.touched...)
		}
	}
}
