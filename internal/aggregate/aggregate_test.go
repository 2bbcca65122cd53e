package aggregate_test

import (
	"iter"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

type store map[string]value.Value

func (s store) Get(key string) value.Value    { return s[key] }
func (s store) Put(key string, v value.Value) { s[key] = v }
func (s store) Delete(key string)             { delete(s, key) }
func (s store) Range(from, _ string) iter.Seq2[string, value.Value] {
	return func(yield func(string, value.Value) bool) {
		for _, key := range slices.Sorted(maps.Keys(s)) {
			if key >= from && !yield(key, s[key]) {
				return
			}
		}
	}
}

// running is one aggregate that goes through its saved form after every change.
type running struct {
	group *aggregate.Group
	store store
	saved string
}

func start(name string, t schema.Type, order aggregate.Order) *running {
	f, _ := aggregate.New(name, t, order)
	s := store{}
	return &running{group: aggregate.NewGroup([]aggregate.Func{f}, s), store: s}
}

func (r *running) change(v value.Value, sign int64) value.Value {
	row := schema.Row{v}
	r.group.Load(r.saved)
	r.group.Change(row, sign)
	r.saved = string(r.group.Append(nil))
	r.group.Results(row)
	return row[0]
}

func TestSlidingResults(t *testing.T) {
	for _, c := range []struct {
		name   string
		length int
		in     []float64
		want   float64
	}{
		{"sum", 2, []float64{1e17, 1, 1}, 2},
		{"sum", 2, []float64{1.7e308, 1.7e308, 1e-300, 1e-300}, 2e-300},
		{"avg", 2, []float64{1.7e308, 1.7e308}, 1.7e308},
		{"stdDev", 3, []float64{110.23, 7.1, .3, .3, .3}, 0},
		{"stdDev", 2, []float64{1e300, 1e15, 1e15 + 2}, 1},
		{"stdDev", 2, []float64{0x1p1000, -0x1p1000}, 0x1p1000},
		{"min", 3, []float64{5, 3, 5, 9, 9}, 5},
	} {
		r := start(c.name, schema.Double, aggregate.OldestFirst)
		var got value.Value
		for i, x := range c.in {
			if i >= c.length {
				r.change(value.Float(c.in[i-c.length]), -1)
			}
			got = r.change(value.Float(x), 1)
		}
		if got != value.Float(c.want) {
			t.Errorf("%s of the last %d of %v = %s, want %v", c.name, c.length, c.in, got, c.want)
		}
	}
}

func TestSumsAreExact(t *testing.T) {
	floats := rapid.Custom(func(t *rapid.T) float64 {
		return math.Ldexp(float64(rapid.Int64Range(-1<<53, 1<<53).Draw(t, "digits")), rapid.IntRange(-120, 60).Draw(t, "exponent"))
	})
	rapid.Check(t, func(t *rapid.T) {
		xs, ns := rapid.SliceOfN(floats, 20, 20).Draw(t, "xs"), rapid.SliceOfN(rapid.Int64(), 20, 20).Draw(t, "ns")
		doubles, longs := start("sum", schema.Double, aggregate.AnyOrder), start("sum", schema.Long, aggregate.AnyOrder)
		x, n := new(big.Rat), new(big.Int)
		for step := range 39 {
			i, sign := step%20, int64(1-step/20*2)
			x.Add(x, new(big.Rat).SetFloat64(xs[i]*float64(sign)))
			n.Add(n, new(big.Int).Mul(big.NewInt(ns[i]), big.NewInt(sign)))
			if want, _ := x.Float64(); doubles.change(value.Float(xs[i]), sign).Float() != want {
				t.Fatalf("step %d: the sum is not %v", step, want)
			}
			if got := longs.change(value.Int(ns[i]), sign); got.Exists() != n.IsInt64() || got.Exists() && got.Int() != n.Int64() {
				t.Fatalf("step %d: the sum is %s, want %s", step, got, n)
			}
		}
	})
}

// Long runs up and down push the candidates of min and max out to the store and bring them back.
func TestExtremesOfLongRuns(t *testing.T) {
	for seed := range uint64(40) {
		random, order := rand.New(rand.NewPCG(seed, 0)), aggregate.Order(seed%2)
		low, high := start("min", schema.Long, order), start("max", schema.Long, order)
		var held []int64
		change := func(x, sign int64) {
			lo, hi := low.change(value.Int(x), sign), high.change(value.Int(x), sign)
			if len(held) == 0 && lo.Exists() || len(held) > 0 && (lo.Int() != slices.Min(held) || hi.Int() != slices.Max(held)) {
				t.Fatalf("seed %d: got %s and %s for %v", seed, lo, hi, held)
			}
			if order == aggregate.OldestFirst && len(low.saved) > 400 {
				t.Fatalf("seed %d: the state has grown to %d bytes", seed, len(low.saved))
			}
		}
		leave := func(count int) {
			for range count {
				i := 0
				if order == aggregate.AnyOrder {
					i = random.IntN(len(held))
				}
				x := held[i]
				held = slices.Delete(held, i, i+1)
				change(x, -1)
			}
		}
		for range 12 {
			x, slope := random.Int64N(200)-100, random.Int64N(3)-1
			for range random.IntN(120) {
				x += slope
				held = append(held, x)
				change(x, 1)
			}
			leave(random.IntN(len(held) + 1))
		}
		if leave(len(held)); len(low.store)+len(high.store)+len(low.saved) > 0 {
			t.Fatalf("seed %d: an empty group has state", seed)
		}
	}
}
