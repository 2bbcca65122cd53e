package radix_test

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/radix"
)

func TestSortIsStable(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	for range 200 {
		items, mask := make([]radix.Item, random.IntN(500)), random.Uint64()&random.Uint64()>>random.IntN(64)
		for i := range items {
			items[i] = radix.Item{Rank: random.Uint64() & mask, Ref: uint32(i)}
		}
		want := slices.Clone(items)
		slices.SortStableFunc(want, func(a, b radix.Item) int { return cmp.Compare(a.Rank, b.Rank) })
		if got := radix.Sort(items); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
}

func TestSortTexts(t *testing.T) {
	random := rand.New(rand.NewPCG(7, 8))
	for range 200 {
		texts, shared := make([]string, random.IntN(2000)), strings.Repeat("p", random.IntN(90))
		items := make([]radix.Item, len(texts))
		for i := range texts {
			texts[i], items[i].Ref = shared, uint32(i)
			for range random.IntN(12) {
				texts[i] += []string{"\x00", "\x00", "\xff"}[random.IntN(3)]
			}
		}
		var got []string
		for _, item := range radix.SortTexts(items, func(item radix.Item) string { return texts[item.Ref] }) {
			got = append(got, texts[item.Ref])
		}
		if want := slices.Sorted(slices.Values(texts)); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
}
