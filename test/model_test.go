package test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/wire"
)

var seeds = flag.Uint64("seeds", 1, "multiplies the number of seeds of each random test")

// eachSeed runs a random test in parallel. Its name has the seed, for -run.
func eachSeed(t *testing.T, count uint64, test func(t *testing.T, seed uint64, rng *rand.Rand)) {
	t.Parallel()
	for seed := range count * *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			test(t, seed, rand.New(rand.NewPCG(seed, 0)))
		})
	}
}

// randomSizes gives settings that must not change any result.
func randomSizes(rng *rand.Rand) engine.Config {
	return engine.Config{
		RunnerCache: pick(rng, 0, 1, 200<<10), TrimBytes: pick(rng, 0, 256<<10), MemTableBytes: pick(rng, 0, 512<<10),
		Tuning: grain.Tuning{
			EpochAge:    pick(rng, 0, time.Nanosecond, time.Millisecond),
			WindowBytes: pick(rng, 0, 64, 4<<10), ChunkBytes: pick(rng, 0, 1, 1<<10), WakePage: pick(rng, 0, 1, 2), Crowd: pick(rng, 0, 1, 3),
		},
	}
}

// modelGrain is what a grain must be, in the plainest terms.
type modelGrain struct {
	value  string
	maps   map[string]map[string]string
	lists  map[string][]string
	timers map[string]modelTimer

	// These outlive a delete, being outside the grain.
	reads    []string
	sent     map[string][]string // by receiver
	rejected int
}

type modelTimer struct {
	due    int64
	script *script
}

func newModelGrain() *modelGrain {
	g := &modelGrain{sent: map[string][]string{}}
	g.delete()
	return g
}

func (g *modelGrain) delete() {
	g.value, g.maps, g.lists, g.timers = "", map[string]map[string]string{}, map[string][]string{}, map[string]modelTimer{}
	for _, name := range partNames {
		g.maps[name] = map[string]string{}
	}
}

func (g *modelGrain) exists() bool {
	return g.value != "" || len(g.timers) > 0 ||
		slices.ContainsFunc(partNames, func(name string) bool { return len(g.maps[name])+len(g.lists[name]) > 0 })
}

func (g *modelGrain) fireTimers(now int64) {
	for len(g.timers) > 0 {
		name := slices.MinFunc(slices.Sorted(maps.Keys(g.timers)), func(a, b string) int { return cmp.Compare(g.timers[a].due, g.timers[b].due) })
		timer := g.timers[name]
		if timer.due > now {
			return
		}
		delete(g.timers, name)
		g.run(timer.script, timer.due)
	}
}

func (g *modelGrain) run(s *script, at int64) {
	if s.Fault == "reject" {
		g.rejected++
		return
	}
	var reads seen
	for _, o := range s.Ops {
		g.runOp(o, at, &reads)
	}
	g.reads = append(g.reads, reads.String())
}

func (g *modelGrain) keysIn(o op) []string {
	from, to := mapKey(o.From), mapKey(o.To)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g.maps[o.Name])), func(key string) bool { return key < from || to != "" && key >= to })
}

func (g *modelGrain) runOp(o op, at int64, reads *seen) {
	entries, list := g.maps[o.Name], g.lists[o.Name]
	var values []string
	switch o.Kind {
	case "set":
		g.value = o.value(0)
	case "unset":
		g.value = ""
	case "get":
		reads.add(o.Kind, 0, g.value)
	case "put":
		for n := o.From; n < o.To; n++ {
			entries[mapKey(n)] = o.value(n)
		}
	case "remove":
		delete(entries, mapKey(o.From))
	case "lookup":
		reads.add(o.Kind, len(entries), entries[mapKey(o.From)])
	case "range", "sweep":
		for i, key := range g.keysIn(o) {
			if values = append(values, key, entries[key]); o.Kind == "sweep" && i%3 == 2 {
				delete(entries, key)
			}
		}
		reads.add(o.Kind, len(entries), values...)
	case "clear":
		for _, key := range g.keysIn(o) {
			delete(entries, key)
		}
	case "append":
		for n := range (o.To - o.From + 2) / 3 {
			g.lists[o.Name] = append(g.lists[o.Name], o.value(n))
		}
	case "items":
		values = append(slices.Clone(list[min(o.From%50, len(list)):min(o.To, len(list))]), "")
		if o.From%200 < len(list) {
			values[len(values)-1] = list[o.From%200]
		}
		reads.add(o.Kind, len(list), values...)
	case "trim":
		g.lists[o.Name] = list[max(len(list)-(o.To-o.From), 0):]
	case "timer":
		g.timers[o.Name] = modelTimer{at + int64(1+o.From%300), o.Timer}
	case "cancel":
		delete(g.timers, o.Name)
	case "send":
		g.sent[o.Name] = append(g.sent[o.Name], o.value(0))
	case "delete":
		g.delete()
	}
}

const modelApp = `
topics: [{topic_name: scripts}, {topic_name: reads}]
tables:
  - table_name: grains
    action_handlers:
      - {name: H, type: go, actions: [{action_name: run, subscriptions: [{subscription_name: s, topic_name: scripts}]}]}
  - table_name: inboxes
    action_handlers: [{name: I, type: go, actions: [{action_name: take}]}]
`

var modelActions = handler.Actions{
	"run": handler.Typed(runScript),
	"take": handler.Typed(func(g *handler.Grain, _ handler.Message, senderAndText [2]string) error {
		g.List(senderAndText[0]).Append(handler.Text(senderAndText[1]))
		return nil
	}),
}

func TestRandomTurnsAgreeWithAModel(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, _ uint64, rng *rand.Rand) {
		r := newRig(t, modelApp, modelActions, randomSizes(rng))
		keys, model := []string{"", "k", "k\x00", "k\x00m", "other"}, map[string]*modelGrain{}
		for _, key := range keys {
			model[key] = newModelGrain()
		}
		for range 80 {
			var packed []byte
			for range 1 + rng.IntN(8) {
				key, s := pick(rng, keys...), randomScript(rng, 0)
				packed = append(packed, pack(key, handler.JSON(s))...)
				model[key].fireTimers(r.clock.Load())
				model[key].run(s, r.clock.Load())
			}
			r.appendPacked("scripts", packed)
			pause := time.Duration(rng.IntN(100)) * time.Millisecond
			switch rng.IntN(16) {
			case 0:
				sizes := randomSizes(rng)
				r.config.Tuning, r.config.RunnerCache = sizes.Tuning, sizes.RunnerCache
				r.outage(pause)
			case 1:
				compare(r, model)
				key := pick(rng, keys...)
				writeBoth(r, rng, key, model[key])
			case 2, 3, 4, 5, 6:
				r.pass(pause)
			default:
				r.clock.Add(pause.Milliseconds()) // with turns still under way
			}
		}
		compare(r, model)
	})
}

// writeBoth makes a client's write.
func writeBoth(r *rig, rng *rand.Rand, key string, g *modelGrain) {
	w := engine.Write{Key: key, Op: pick(rng, wire.SetValue, wire.SetEntry, wire.DeleteGrain), Value: handler.Text("written")}
	switch w.Op {
	case wire.SetValue:
		g.value = "written"
	case wire.SetEntry:
		w.Map, w.MapKey = pick(rng, partNames...), mapKey(rng.IntN(mapKeys))
		g.maps[w.Map][w.MapKey] = "written"
	default:
		g.delete()
	}
	r.write("grains", w)
}

// compare lets every retry happen, and then checks all that the engine holds.
func compare(r *rig, model map[string]*modelGrain) {
	t := r.t
	t.Helper()
	status := r.drain()
	reads, values := map[string][]string{}, map[string]string{}
	for _, e := range r.events("reads") {
		reads[e.Key] = append(reads[e.Key], e.Payload.Text())
	}
	for _, e := range r.scan("grains") {
		values[e.Key] = e.Value.Text()
	}
	rejected := 0
	for key, g := range model {
		g.fireTimers(r.clock.Load())
		rejected += g.rejected
		for i := range min(len(reads[key]), len(g.reads)) {
			equal(t, fmt.Sprintf("what turn %d of %q read", i, key), reads[key][i], g.reads[i])
		}
		equal(t, fmt.Sprintf("the turns of %q", key), len(reads[key]), len(g.reads))
		value, exists := values[key]
		equal(t, fmt.Sprintf("the value of %q", key), fmt.Sprint(exists, value), fmt.Sprint(g.exists(), g.value))
		for _, name := range partNames {
			what, entries := fmt.Sprintf("%q of %q", name, key), map[string]string{}
			for _, e := range r.entries("grains", key, name) {
				entries[e.Key] = e.Value.Text()
			}
			equal(t, "map "+what, entries, g.maps[name])
			equal(t, "list "+what, show(r.items("grains", key, name), plain), strings.Join(g.lists[name], " "))
			equal(t, "sends to "+what, show(r.items("inboxes", name, key), plain), strings.Join(g.sent[name], " "))
		}
	}
	equal(t, "dead letters", status.DeadCount, rejected)
}
