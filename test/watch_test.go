package test

import (
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestScansAgreeWithASortedList(t *testing.T) {
	t.Parallel()
	b := start(t, strings.Replace(oneTable(""), "table_name: plain", "table_name: plain\n    key_type: bytes", 1), handler.Actions{"on": note})
	rng := rand.New(rand.NewPCG(1, 0))
	randomKey := func() (key string) {
		for range rng.IntN(4) {
			key += pick(rng, "\x00", "\x01", "a", "\xfe", "\xff")
		}
		return key
	}
	var keys []string
	var writes []client.Write
	for range 100 {
		key := randomKey()
		keys = append(keys, key)
		writes = append(writes, client.MapPut(key, "other", "\xff", client.Int(1)), client.MapPut(keys[0], "m", key, client.Int(1)))
	}
	check(t, b.table("plain").Write(b.ctx, writes...))
	sorted := slices.Compact(slices.Sorted(slices.Values(keys)))
	for range 200 {
		r := client.Range{Prefix: pick(rng, "", randomKey()), From: pick(rng, "", randomKey()), To: pick(rng, "", randomKey()), PageSize: pick(rng, 0, 2, 7)}
		want := show(slices.DeleteFunc(slices.Clone(sorted), func(key string) bool {
			return !strings.HasPrefix(key, r.Prefix) || key < r.From || r.To != "" && key >= r.To
		}), strconv.Quote)
		quote := func(e client.Entry) string { return strconv.Quote(e.Key) }
		equal(t, fmt.Sprintf("the grains in %#v", r), show(testbed.Collect(t, b.table("plain").Scan(b.ctx, r)), quote), want)
		equal(t, fmt.Sprintf("the entries in %#v", r), show(testbed.Collect(t, b.table("plain").MapRange(b.ctx, keys[0], "m", r)), quote), want)
	}
}

// The watcher reads nothing while far more is written than the server and the socket hold for it.
func TestStalledWatcherHoldsUpNothingAndMissesNoFinalState(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable(""), handler.Actions{"on": note})
	plain := b.table("plain")
	check(t, plain.Put(b.ctx, "doomed", client.Text("0")))
	next, stop := iter.Pull2(plain.Watch(b.ctx))
	defer stop()
	mirror, changes := map[string]string{}, 0
	catchUp := func(want map[string]string) {
		for ; !maps.Equal(mirror, want); changes++ {
			change, err, _ := next()
			check(t, err)
			if mirror[change.Key] = strings.TrimSpace(change.Value.Text()); change.Deleted {
				delete(mirror, change.Key)
			}
		}
	}
	catchUp(map[string]string{"doomed": "0"})

	const writes = 64
	for i := range writes {
		check(t, plain.Put(b.ctx, "large", client.Text(fmt.Sprint(i+1, strings.Repeat(" ", 1<<20)))))
	}
	check(t, plain.Write(b.ctx, client.Delete("doomed"), client.Put("new", client.Text("1"))))
	catchUp(map[string]string{"large": fmt.Sprint(writes), "new": "1"})
	if changes >= writes {
		t.Errorf("the server kept all %d changes for the watcher", changes)
	}
}

func TestWatcherSeesOnlyCommittedStatesAndExpiry(t *testing.T) {
	t.Parallel()
	b := start(t, strings.Replace(oneTable(""), "table_name: t\n", "table_name: t\n    ttl: 100ms\n", 1), handler.Actions{
		"on": func(g *handler.Grain, m handler.Message) error {
			if g.CancelTimer("spare"); m.Payload.Text() == "first" {
				g.SetTimer("spare", m.Time.Add(time.Hour), "on", none) // until the watch has begun
			}
			if g.SetValue(m.Payload); m.Payload.Text() == "undone" {
				return handler.Reject(nil)
			}
			return nil
		},
	})
	b.invoke("t", "k", "on", client.Text("first"))
	var states []string
	for change, err := range b.table("t").WatchGrain(b.ctx, "k") {
		check(t, err)
		if states = append(states, plain(change.Value)); change.Initial {
			b.append("in", "other", texts("elsewhere")...)
			b.append("in", "k", texts("undone second")...)
		}
		if change.Deleted {
			break
		}
	}
	equal(t, "the states", strings.Join(slices.Compact(states), " "), "first second null")
}
