package grain

import "math/bits"

// spare keeps grains and mailbox buffers for reuse, as nearly every message needs one of each.
type spare struct {
	grains  []*grain
	buffers [largestBuffer + 1][][]byte // by the power of two of their size
	bytes   int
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
		*g = grain{open: g.open, sealed: g.sealed}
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
