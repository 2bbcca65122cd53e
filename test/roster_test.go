package test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/wire"
)

// New keys make the dispatcher build a table's roster, and then larger ones. The runner's cache holds next to
// nothing, so a stored grain that a roster missed would start its count again.
func TestStoredGrainsAreFoundAmongManyNewOnes(t *testing.T) {
	t.Parallel()
	const newKeys, oldKeys = 5000, 1000 // in a wave
	actions := handler.Actions{"on": act(func(g *handler.Grain, _ handler.Message) { g.SetValue(handler.Int(g.Value().Int() + 1)) })}
	for name, c := range map[string]struct{ stored, waves int }{
		"the first roster fills up":     {stored: 5000, waves: 20},
		"the first roster is too small": {stored: 25_000, waves: 5},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, oneTable(""), actions, engine.Config{RunnerCache: 4 << 10})
			random := rand.New(rand.NewPCG(1, 0))
			var counts []int64 // by key
			wave := func(fresh, old int) {
				var keys []int
				for range old {
					keys = append(keys, random.IntN(len(counts)))
				}
				for range fresh {
					keys, counts = append(keys, len(counts)), append(counts, 0)
				}
				random.Shuffle(len(keys), func(i, j int) { keys[i], keys[j] = keys[j], keys[i] })
				var packed []byte
				for _, key := range keys {
					counts[key]++
					packed = wire.AppendEvent(packed, &wire.Event{Key: strconv.Itoa(key), Payload: handler.Int(1)})
				}
				r.appendPacked("in", packed)
				r.pass(0)
			}
			wave(c.stored, 0)
			r.outage(0)
			for range c.waves {
				wave(newKeys, oldKeys)
			}
			grains := r.scan("t")
			equal(t, "the number of grains", len(grains), len(counts))
			for _, g := range grains {
				key, err := strconv.Atoi(g.Key)
				if check(t, err); g.Value.Int() != counts[key] {
					t.Fatalf("grain %d has counted %d events, want %d", key, g.Value.Int(), counts[key])
				}
			}
		})
	}
}
