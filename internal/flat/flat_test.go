package flat_test

import (
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/flat"
)

func TestMapAgreesWithGosMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var m flat.Map
	for _, keys := range []int{3, 40_000, 1, 500, 40_000} {
		m.Reset()
		want := map[string]string{}
		for range 3*keys + 100 {
			key := strings.TrimPrefix(strconv.Itoa(random.IntN(keys)), "0")
			m.Warm([]string{key, "other"})
			got, ok := m.Get(key)
			if value, has := want[key]; got != value || ok != has {
				t.Fatalf("key %q has %d bytes (%v), want %d (%v)", key, len(got), ok, len(value), has)
			}
			size := random.IntN(40)
			switch random.IntN(2000) {
			case 0:
				size = 60_000 + random.IntN(10_000) // about a block
			case 1:
				size = 300_000
			}
			if size%8 == 7 {
				m.Delete(key)
				delete(want, key)
				continue
			}
			want[key] = strings.Repeat(string(rune('a'+random.IntN(26))), size)
			m.Put(key, want[key])
		}
		listed := map[string]string{}
		for ref, key := range m.Keys() {
			if _, twice := listed[key]; twice {
				t.Fatalf("key %q is listed twice", key)
			}
			_, listed[key] = m.At(ref)
		}
		if !maps.Equal(listed, want) {
			t.Fatalf("the map lists %d keys, which differ from the %d that were put", len(listed), len(want))
		}
	}
}

func TestAGrowingValueLeavesLittleBehind(t *testing.T) {
	var m flat.Map
	value := strings.Repeat("x", 100_000)
	for size := range len(value) / 10 {
		m.Put("key", value[:10*size])
	}
	if m.Bytes() > 5*len(value) {
		t.Errorf("a value of %d bytes takes %d", len(value), m.Bytes())
	}
}
