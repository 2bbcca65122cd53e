package aggregate

import (
	"math"
	"math/bits"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// integerSum is sum or avg in 128 bits: the total is high * 2^64 + low, both signed.
type integerSum struct {
	counter
	high, low int64
	mean      bool
}

func (s *integerSum) change(v value.Value, sign int64) {
	x, step := v.Int(), bits.Add64
	if sign < 0 {
		step = bits.Sub64
	}
	low, carry := step(uint64(s.low), uint64(x), 0)
	high, _ := step(uint64(s.high+s.low>>63), uint64(x>>63), carry)
	s.low = int64(low)
	s.high, s.n = int64(high)-s.low>>63, s.n+sign
}

func (s *integerSum) result() value.Value {
	switch {
	case s.n > 0 && s.mean:
		return value.Float((float64(s.high)*0x1p64 + float64(s.low)) / float64(s.n))
	case s.n > 0 && s.high == 0:
		return value.Int(s.low)
	}
	return value.Value{}
}

func (s *integerSum) load(r *wire.Reader) {
	s.counter.load(r)
	s.high, s.low = int64(r.Uint()), int64(r.Uint())
}

func (s *integerSum) append(b []byte) []byte {
	return wire.AppendUint(wire.AppendUint(s.counter.append(b), uint64(s.high)), uint64(s.low))
}

// floatSum is sum or avg.
type floatSum struct {
	counter
	sum  split
	mean bool
}

func (s *floatSum) change(v value.Value, sign int64) {
	sum, factor := s.sum.rangeOf(v.Float())
	sum.add(float64(v.Float() * factor * float64(sign)))
	s.n += sign
}

func (s *floatSum) result() value.Value {
	if s.n == 0 {
		return value.Value{}
	}
	sum, factor := s.sum.plain, 1.0
	if len(s.sum.shrunk) > 0 {
		sum, factor = s.sum.merged(1), shrink
	}
	total := sum.rounded()
	if s.mean {
		total /= float64(s.n)
	}
	return schema.Double.FloatCell(total / factor)
}

func (s *floatSum) load(r *wire.Reader)    { s.counter.load(r); s.sum.load(r) }
func (s *floatSum) append(b []byte) []byte { return s.sum.append(s.counter.append(b)) }

// deviation is stdDev. It computes n*Σx² - (Σx)² exactly, so equal values give 0, never noise or NaN.
type deviation struct {
	floatSum
	squares split
	scratch exact
}

func (d *deviation) change(v value.Value, sign int64) {
	d.floatSum.change(v, sign)
	squares, factor := d.squares.rangeOf(v.Float())
	x := v.Float() * factor
	squares.addProduct(x, x*float64(sign))
}

func (d *deviation) result() value.Value {
	if d.n == 0 {
		return value.Value{}
	}
	sum, squares, factor := d.sum.plain, d.squares.plain, 1.0
	if len(d.squares.shrunk) > 0 {
		sum, squares, factor = d.sum.merged(1), d.squares.merged(2), shrink
	}
	d.scratch = d.scratch[:0]
	for _, part := range squares {
		d.scratch.addProduct(part, float64(d.n))
	}
	for _, a := range sum {
		for _, b := range sum {
			d.scratch.addProduct(-a, b)
		}
	}
	return schema.Double.FloatCell(math.Sqrt(max(0, d.scratch.rounded())) / float64(d.n) / factor)
}

func (d *deviation) load(r *wire.Reader)    { d.floatSum.load(r); d.squares.load(r) }
func (d *deviation) append(b []byte) []byte { return d.squares.append(d.floatSum.append(b)) }
