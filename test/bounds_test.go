package test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
)

func TestTurnPastALimitFailsAlone(t *testing.T) {
	t.Parallel()
	large := handler.Bytes(make([]byte, limit.Value))
	r := newRig(t, diskApp, handler.Actions{"on": act(func(g *handler.Grain, _ handler.Message) {
		g.SetValue(handler.Int(1))
		for g.Key() == "effects" {
			g.Publish("expiring", "k", large)
		}
		for i := 0; len(g.Key()) == limit.Key && i < 20_000; i++ { // each entry is stored under the grain's key
			g.Map("m").Put(fmt.Sprint(i), handler.Int(1))
		}
		if g.Key() == "value" {
			g.SetValue(handler.Bytes(make([]byte, limit.Value+1)))
		}
	})}, engine.Config{})
	for key, most := range map[string]int{"effects": limit.TurnEffects, "value": limit.Value, strings.Repeat("k", limit.Key): limit.TurnEffects} {
		_, err := r.Invoke(r.ctx, engine.Call{App: appName, Table: "t", Key: key, Action: "on"})
		wantText(t, fmt.Sprint(err), fmt.Sprint("the limit is ", most))
	}
	r.invoke("t", "fine", "on", none)
	equal(t, "what is stored", r.keys("t")+r.payloads("expiring"), "fine")
}

// One stall is forgiven an action that has been running well, so it is not slow when its turn first blocks.
func TestBriskActionThatBlocksHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	const others = 5000
	release, done := make(chan struct{}), make(chan struct{})
	var turns atomic.Int64
	r := newRig(t, oneTable(""), handler.Actions{"on": act(func(g *handler.Grain, _ handler.Message) {
		if g.Key() == "stuck" {
			<-release
		} else if turns.Add(1) == 2*others {
			close(done)
		}
	})}, engine.Config{})
	many := slices.Repeat([]handler.Value{handler.Text(strings.Repeat("x", 1000))}, others)
	r.append("in", "other", many...)
	r.pass(0)
	r.append("in", "stuck", many...) // more than a window
	r.append("in", "other", many...)
	select {
	case <-done:
	case <-r.ctx.Done():
		t.Errorf("only %d turns of the other grain ran", turns.Load())
	}
	close(release)
}

func TestSendsToACrowdOfGrainsWaitOnDisk(t *testing.T) {
	t.Parallel()
	const depth, crowd = 15, 100
	var turns, mostParked atomic.Int64
	r := newRig(t, diskApp, handler.Actions{"on": act(func(g *handler.Grain, _ handler.Message) {
		if turns.Add(1); len(g.Key()) == depth {
			g.SetValue(handler.Int(g.Value().Int() + 1))
			return
		}
		g.Send("t", g.Key()+"0", "on", none)
		g.Send("t", g.Key()+"1", "on", none)
	})}, engine.Config{Tuning: grain.Tuning{Crowd: crowd, EpochAge: 1}})
	r.append("in", "r", none)
	testbed.Eventually(t, "half of the turns", func() bool {
		status, err := r.Status(r.ctx, appName)
		check(t, err)
		mostParked.Store(max(mostParked.Load(), int64(status.Tables[1].Parked)))
		return turns.Load() > 1<<(depth-1)
	})
	r.outage(0)
	r.pass(0)
	leaves := r.scan("t")
	equal(t, "the leaves", strings.Count(show(leaves, func(e engine.Entry) string { return plain(e.Value) })+" ", "1 "), 1<<(depth-1))
	if mostParked.Load() > 1<<(depth-3) { // mail comes back a block at a time
		t.Fatalf("%d grains were active at once", mostParked.Load())
	}
}

func TestGrainLargerThanTheCacheWorks(t *testing.T) {
	t.Parallel()
	const entries = 2000
	r := newRig(t, diskApp, handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) {
		key, sum := fmt.Sprint(m.Payload.Int()*7919%entries), g.Map("sums")
		g.Map("padding").Put(key, handler.Bytes(make([]byte, 1<<10)))
		sum.Put(key, handler.Int(sum.Get(key).Int()+1))
	})}, engine.Config{RunnerCache: 64 << 10})
	for range 2 {
		var packed []byte
		for i := range int64(entries) {
			packed = append(packed, pack("k", handler.Int(i))...)
		}
		r.appendPacked("in", packed)
		r.pass(0)
	}
	equal(t, "the sums", show(r.entries("t", "k", "sums"), func(e engine.Entry) string { return plain(e.Value) })+" ", strings.Repeat("2 ", entries))
}

func TestStalledListingPinsNothingAndMissesNothing(t *testing.T) {
	t.Parallel()
	const grains = 12 * 1024
	dir, rng := t.TempDir(), rand.NewChaCha8([32]byte{})
	r := newRig(t, diskApp, handler.Actions{"on": note}, engine.Config{FS: vfs.Default, Dir: dir, MemTableBytes: 256 << 10})
	writeAll := func(v func() handler.Value) {
		writes := make([]engine.Write, grains)
		for i := range writes {
			writes[i] = engine.Write{Key: fmt.Sprint(i), Op: wire.SetValue, Value: v()}
		}
		r.write("plain", writes...)
	}
	writeAll(func() handler.Value { return noise(rng, 1<<10) })
	r.outage(0)
	pages := make(chan engine.ChangePage)
	go r.Watch(r.ctx, appName, "plain", nil, func(page engine.ChangePage) error { //nolint:errcheck // it ends with the test
		select {
		case pages <- page:
		case <-r.ctx.Done():
		}
		return r.ctx.Err()
	})
	seen := map[string]bool{}
	take := func() engine.ChangePage {
		page := <-pages
		for _, c := range page.Changes {
			if seen[c.Key] = true; c.Deleted {
				delete(seen, c.Key)
			}
		}
		return page
	}
	take()
	writeAll(func() handler.Value { return none })
	testbed.Eventually(t, "the space to come back", func() bool { return diskMB(t, dir) < spaceMB/2 })
	r.write("plain", engine.Write{Key: "0", Value: handler.Int(1)}, engine.Write{Key: "last", Value: handler.Int(1)})
	for page := take(); len(seen) != 2 || !seen["0"] || !seen["last"]; page = take() {
		equal(t, "a second listing", page.ListingStarts, false)
	}
}
