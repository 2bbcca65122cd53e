package query_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// sameOnShards feeds an app on one shard and on five, and compares a topic. Rows of one instant may swap places,
// and so a later row may carry the time of another of them.
func sameOnShards(t *testing.T, yaml, topic string, feed func(*bed, *rand.Rand)) {
	for seed := range uint64(3) {
		var results [][]string
		for _, shards := range []uint32{1, 5} {
			b := startOn(t, shards, "app.yaml", yaml)
			feed(b, rand.New(rand.NewPCG(seed, 2)))
			var rows []string
			for _, r := range b.rows(topic) {
				rows = append(rows, fmt.Sprint(r.At, r.Key, r.Payload))
			}
			if dead := b.dead(); len(dead) > 0 || len(rows) < 10 {
				t.Fatalf("on %d shards there are %d rows, and dead letters: %.300q", shards, len(rows), dead)
			}
			results = append(results, slices.Sorted(slices.Values(rows)))
		}
		if !slices.Equal(results[0], results[1]) {
			t.Fatalf("seed %d:\non one shard %.1000s\n     on five %.1000s", seed, fmt.Sprint(results[0]), fmt.Sprint(results[1]))
		}
	}
}

func sensorEvent(random *rand.Rand, at int) wire.Event {
	sensor := random.IntN(40)
	payload := fmt.Sprintf(`{"sensor":"s%d","site":"p%d","v":%d,"t":%d}`, sensor, sensor%7, random.IntN(100), at)
	return wire.Event{Key: fmt.Sprint("s", sensor), Payload: value.FromValidJSON(payload)}
}

const sensors = "key_name: sensor, schema: 'sensor string, site string, v long, t long'"

func TestAChainOfTimeWindowsIsAlikeOnSeveralShards(t *testing.T) {
	chain := action("a", "sensor", "from in#window.timeBatch(100, 0) select sensor, site, sum(v) as v insert into perSensor") +
		action("b", "site", "from perSensor#window.timeBatch(300, 0) select site, sum(v) as v insert into perSite") +
		action("c", "none", "from perSite#window.timeBatch(600, 0) select sum(v) as v, count() as n insert into total")
	sameOnShards(t, appWith(sensors, chain), "total", func(b *bed, random *rand.Rand) {
		crashAt := random.IntN(600)
		for i := range 600 {
			b.advance(b.Now() + random.Int64N(40))
			if b.appendEvent("in", sensorEvent(random, 0)); i == crashAt {
				b.crash()
			}
		}
		b.advance(b.Now() + 5000)
	})
}

func TestABackfillIsAlikeOnSeveralShards(t *testing.T) {
	perSite := action("a", "site", "from in#window.timeBatch(1 sec, 0) select site, sum(v) as v insert into perSite")
	sameOnShards(t, appWith(sensors+", time_field: t, max_lateness: 50ms, idle_timeout: 1s", perSite), "perSite", func(b *bed, random *rand.Rand) {
		for i := range 3000 {
			b.appendEvent("in", sensorEvent(random, 10*i))
		}
		b.advance(1e6)
	})
}
