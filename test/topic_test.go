package test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
)

func retained(retention string) string {
	return strings.Replace(oneTable(""), "topics: [{topic_name: in}", "topics: [{topic_name: in, retention: "+retention+"}", 1)
}

func TestRetentionByAge(t *testing.T) {
	t.Parallel()
	r := newRig(t, retained("1h"), handler.Actions{"on": note}, engine.Config{})
	r.append("in", "k", texts("a b")...)
	r.append("out", "k", texts("kept")...)
	first := r.events("in")[0].Position
	r.pass(30 * time.Minute)
	r.append("in", "k", texts("c")...)
	r.pass(30*time.Minute - time.Second)
	equal(t, "the events just before", r.payloads("in"), "a b c")
	r.pass(2 * time.Second)
	equal(t, "the events after an hour", r.payloads("in"), "c")
	check(t, r.Read(r.ctx, appName, "in", engine.Start{Position: first}, false, func(page engine.EventPage) error {
		equal(t, "the events after a position that is gone", len(page.Events), 1)
		return nil
	}))
	r.outage(1000 * time.Hour)
	r.pass(0)
	r.append("in", "k", texts("d")...)
	r.pass(0)
	equal(t, "the topics and the log", r.payloads("in")+"/"+r.payloads("out")+"/"+r.log("t", "k"), "d/kept/a b c d")
}

func TestRetentionBySizeKeepsTheNewest(t *testing.T) {
	alone(t) // each shard keeps the whole size
	t.Parallel()
	r := newRig(t, retained("100KB"), handler.Actions{"on": note}, engine.Config{})
	for i := range 300 {
		r.append("in", fmt.Sprint(i), handler.Text(strings.Repeat("x", 1000)))
	}
	r.pass(0)
	r.pass(time.Minute)
	events := r.events("in")
	if len(events) < 95 || len(events) > 102 || events[len(events)-1].Key != "299" {
		t.Fatalf("%d events are left, from %s on", len(events), events[0].Key)
	}
	equal(t, "the grains", len(r.scan("t")), 300)
}

func TestRetentionSparesWhatIsYetToBeProcessed(t *testing.T) {
	t.Parallel()
	var fixed atomic.Bool
	r := newRig(t, retained("{age: 1s, size: 1KB}"), handler.Actions{"on": failUntil(&fixed)}, engine.Config{Tuning: grain.Tuning{WindowBytes: 64}})
	want := map[string]string{"blocked": "bad", "behind": "good"}
	for key := range want {
		r.append("in", key, handler.Text(want[key]))
	}
	for i := range 40 {
		for key := range want {
			words := strings.Repeat(fmt.Sprint(" ", i), 20)
			r.append("in", key, texts(words)...)
			want[key] += words
		}
		if r.clock.Add(time.Hour.Milliseconds()); i%10 == 0 {
			r.outage(0)
		}
	}
	fixed.Store(true)
	r.pass(time.Hour)
	r.pass(time.Hour)
	for key := range want {
		equal(t, "the log of "+key, r.log("t", key), want[key])
	}
	equal(t, "the events left", r.payloads("in"), "")
}

func TestReadsResumeAtAnyTimeOrPosition(t *testing.T) {
	eachSeed(t, 2, func(t *testing.T, _ uint64, rng *rand.Rand) {
		r := newRig(t, oneTable(""), handler.Actions{"on": note}, engine.Config{})
		var times []int64
		for range 60 {
			var batch []handler.Value
			for range pick(rng, 1, 2, 30) {
				batch, times = append(batch, handler.Int(int64(len(times)))), append(times, r.clock.Load())
			}
			r.append("out", "k", batch...)
			r.clock.Add(rng.Int64N(3))
		}
		all := r.events("out")
		equal(t, "the events", len(all), len(times))
		wantFrom := func(start engine.Start, first int) {
			next := first
			check(t, r.Read(r.ctx, appName, "out", start, false, func(page engine.EventPage) error {
				for _, e := range page.Events {
					equal(t, "the next event", e.Payload.Int(), int64(next))
					next++
				}
				return nil
			}))
			equal(t, "the end of the read", next, len(times))
		}
		for at := times[0] - 1; at <= r.clock.Load()+1; at++ {
			first, _ := slices.BinarySearch(times, at)
			wantFrom(engine.Start{Time: &at}, first)
		}
		for range 50 {
			i := rng.IntN(len(all))
			wantFrom(engine.Start{Position: all[i].Position}, i+1)
		}
	})
}

func TestFollowFromATimeAheadSkipsEarlierEvents(t *testing.T) {
	t.Parallel()
	r := newRig(t, oneTable(""), handler.Actions{"on": note}, engine.Config{})
	enough, began := errors.New("enough"), false
	err := r.Read(r.ctx, appName, "out", engine.Start{Time: new(dawn.Add(time.Hour).UnixMilli())}, true, func(page engine.EventPage) error {
		if began {
			equal(t, "the first event", page.Events[0].Payload.Text(), "due")
			return enough
		}
		began = true
		r.append("out", "k", handler.Text("early"))
		r.pass(time.Hour)
		r.append("out", "k", handler.Text("due"))
		return nil
	})
	wantError(t, err, enough)
}
