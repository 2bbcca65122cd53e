package aggregate

import (
	"math"

	"github.com/grainmill/grainmill/internal/wire"
)

// exact is a sum of floats with no rounding: an expansion, in Shewchuk's sense, of parts whose bits do
// not overlap, smallest first. Most sums need two or three. Removing a value therefore leaves no trace of
// it, where a plain running sum would drift, and a compensated one would only drift later.
type exact []float64

// twoSum returns a + b rounded, and what the rounding lost.
func twoSum(a, b float64) (sum, lost float64) {
	sum = a + b
	fromB := sum - a
	return sum, (a - (sum - fromB)) + (b - fromB)
}

func (e *exact) add(x float64) {
	parts := (*e)[:0]
	for _, part := range *e {
		if x, part = twoSum(x, part); part != 0 {
			parts = append(parts, part)
		}
	}
	if x != 0 {
		parts = append(parts, x)
	}
	*e = parts
}

func (e *exact) addProduct(a, b float64) {
	product := float64(a * b) // the conversion forbids fusing this with a later addition
	e.add(math.FMA(a, b, -product))
	e.add(product)
}

// rounded returns the float nearest to the sum, so the result does not depend on how the sum came about.
func (e exact) rounded() (sum float64) {
	for i := len(e) - 1; i >= 0; i-- {
		var lost float64
		if sum, lost = twoSum(sum, e[i]); lost == 0 {
			continue
		}
		// What looked like a tie is none if the smaller parts lean the same way as what was lost.
		if next := sum + 2*lost; i > 0 && (lost < 0) == (e[i-1] < 0) && next-sum == 2*lost {
			return next
		}
		break
	}
	return sum
}

func (e *exact) load(r *wire.Reader) {
	*e = (*e)[:0]
	for range r.Int() {
		*e = append(*e, math.Float64frombits(r.Fixed()))
	}
}

func (e exact) append(b []byte) []byte {
	b = wire.AppendUint(b, uint64(len(e)))
	for _, part := range e {
		b = wire.AppendFixed(b, math.Float64bits(part))
	}
	return b
}

// Values above huge are summed apart, times shrink, so that neither a sum nor a square can overflow and
// spoil the total for good.
const (
	huge   = 0x1p400
	shrink = 0x1p-600
)

// split is an exact sum in two ranges.
type split struct{ plain, shrunk exact }

// rangeOf returns the sum that x belongs to, and the factor that x takes there.
func (s *split) rangeOf(x float64) (*exact, float64) {
	if math.Abs(x) > huge {
		return &s.shrunk, shrink
	}
	return &s.plain, 1
}

// merged returns both ranges in the shrunk one. power is 1 for a sum of values and 2 for one of squares.
func (s *split) merged(power int) exact {
	all := append(exact(nil), s.shrunk...)
	for _, part := range s.plain {
		for range power {
			part *= shrink
		}
		all.add(part)
	}
	return all
}

func (s *split) load(r *wire.Reader)    { s.plain.load(r); s.shrunk.load(r) }
func (s *split) append(b []byte) []byte { return s.shrunk.append(s.plain.append(b)) }
