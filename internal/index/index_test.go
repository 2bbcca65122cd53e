package index_test

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/grainmill/grainmill/internal/index"
)

type thing struct{ name string }

func (t *thing) IndexName() string { return t.name }

func TestIndexAgreesWithGosMap(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, names := range []int{2, 6, 50, 3000} {
		var x index.Index[*thing]
		want := map[string]*thing{}
		for step := range 30_000 {
			name := strconv.Itoa(random.IntN(names))
			found := x.Find(name)
			if found != want[name] || x.Len() != len(want) || (found != nil) != slices.Contains(x.Guess(nil, []string{name}), found) {
				t.Fatalf("step %d: found %v among %d, want %v among %d", step, found, x.Len(), want[name], len(want))
			}
			switch {
			case step%1000 == 999:
				x.Sweep(x.Slots(), func(each *thing) { x.Remove(each); delete(want, each.name) })
				if x.Shrink(); len(want) > 1+x.Slots()/2 {
					t.Fatalf("step %d: a sweep left %d things", step, len(want))
				}
			case found == nil:
				want[name] = &thing{name}
				x.Add(want[name])
			case random.IntN(3) == 0:
				x.Remove(found)
				delete(want, name)
			}
		}
		if all := slices.Collect(x.All()); len(all) != len(want) {
			t.Errorf("the index lists %d things, want %d", len(all), len(want))
		}
	}
}
