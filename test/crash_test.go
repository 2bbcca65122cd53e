package test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
)

const crashApp = `
topics: [{topic_name: in}, {topic_name: out}]
tables:
  - table_name: first
    action_handlers:
      - name: First
        type: go
        actions:
          - {action_name: take, subscriptions: [{subscription_name: s, topic_name: in}]}
          - action_name: ring
          - action_name: answered
  - table_name: second
    action_handlers: [{name: Second, type: go, actions: [{action_name: echo}]}]
`

// crashActions leave each request's id in a list, and from there in one more by each kind of effect.
var crashActions = handler.Actions{
	"take": act(func(g *handler.Grain, m handler.Message) {
		id, _, _ := strings.Cut(m.Payload.Text(), " ")
		g.List("taken").Append(handler.Text(id))
		g.Publish("out", g.Key(), handler.Text(id))
		g.SetTimer(id, m.Time.Add(3*time.Millisecond), "ring", handler.Text(id))
		g.Call("second", g.Key(), "echo", handler.Text(id), handler.CallOptions{ReplyAction: "answered", Timeout: time.Hour})
		g.Reply(handler.Int(int64(g.List("taken").Len())))
	}),
	"ring":     act(func(g *handler.Grain, m handler.Message) { g.List("rung").Append(m.Payload) }),
	"answered": act(func(g *handler.Grain, m handler.Message) { g.List("answered").Append(m.Payload) }),
	"echo": act(func(g *handler.Grain, m handler.Message) {
		g.List("echoed").Append(m.Payload)
		g.Reply(m.Payload)
	}),
}

// request is an append or a call. A call's reply is its place in the grain's list.
type request struct {
	id, key string
	call    bool
	acked   bool
	reply   int64
}

// powerCut keeps what the disk would hold at a chosen write, and what clients had been told by then.
type powerCut struct {
	disk    *vfs.MemFS
	loss    vfs.CrashCloneCfg
	counted func(path string) bool
	left    atomic.Int64 // counted writes until the cut
	done    chan struct{}

	mu       sync.Mutex
	requests map[string]request
	told     map[string]request
	kept     *vfs.MemFS
}

func (p *powerCut) MaybeError(op errorfs.Op) error {
	if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && p.counted(op.Path) && p.left.Add(-1) == 0 {
		p.mu.Lock() // no request may begin or be acknowledged between the two copies
		defer p.mu.Unlock()
		p.told, p.kept = maps.Clone(p.requests), p.disk.CrashClone(p.loss)
		close(p.done)
	}
	return nil
}

func (p *powerCut) String() string { return "power cut" }

func (p *powerCut) happened() bool { return p.left.Load() <= 0 }

func (p *powerCut) record(q request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[q.id] = q
}

func (p *powerCut) send(r *rig, q request) error {
	p.record(q)
	payload := handler.Text(q.id + " " + strings.Repeat("x", int(q.id[len(q.id)-1]-'0')*300))
	var err error
	if q.call {
		var reply handler.Value
		reply, err = r.Invoke(r.ctx, engine.Call{App: appName, Table: "first", Key: q.key, Action: "take", Payload: payload, ID: q.id})
		q.reply = reply.Int()
	} else {
		_, err = r.Append(r.ctx, appName, "in", q.id, pack(q.key, payload))
	}
	q.acked = err == nil
	p.record(q)
	return err
}

var crashKeys = []string{"a", "b", "c"}

// load first sends again what is in doubt, as a client would, and then new requests until the cut.
func (p *powerCut) load(r *rig, round int, before map[string]request) {
	for _, q := range before {
		if !q.acked {
			check(r.t, p.send(r, q))
		}
	}
	var clients sync.WaitGroup
	for c := range 4 {
		clients.Go(func() {
			for i := 0; !p.happened(); i++ {
				r.clock.Add(1)
				if err := p.send(r, request{id: fmt.Sprint(round, "/", c, "/", i), key: crashKeys[i%3], call: c == 0}); err != nil {
					r.t.Error(err)
					return
				}
			}
		})
	}
	clients.Wait()
}

// audit checks that each acknowledged request took effect once, and any other wholly or not at all.
func audit(r *rig, requests map[string]request) error {
	r.pass(0)
	r.pass(time.Second)
	published, place := map[string][]handler.Value{}, map[string]int64{}
	for _, e := range r.events("out") {
		published[e.Key] = append(published[e.Key], e.Payload)
	}
	for _, key := range crashKeys {
		taken := r.items("first", key, "taken")
		for i, id := range taken {
			if place[id.Text()] != 0 {
				return fmt.Errorf("request %s was doubled", id)
			}
			place[id.Text()] = int64(i + 1)
		}
		for effect, ids := range map[string][]handler.Value{
			"publish": published[key], "send": r.items("second", key, "echoed"), "reply": r.items("first", key, "answered"),
		} {
			if !slices.Equal(ids, taken) {
				return fmt.Errorf("grain %s took %v, but by %s gave %v", key, taken, effect, ids)
			}
		}
		byText := func(a, b handler.Value) int { return strings.Compare(a.Text(), b.Text()) }
		if rung := r.items("first", key, "rung"); !slices.Equal(slices.SortedFunc(slices.Values(rung), byText), slices.SortedFunc(slices.Values(taken), byText)) {
			return fmt.Errorf("grain %s took %v, but its timers gave %v", key, taken, rung)
		}
	}
	for id, q := range requests {
		if q.acked && place[id] == 0 {
			return fmt.Errorf("request %s was acknowledged and lost", id)
		}
		if q.acked && q.call && q.reply != place[id] {
			return fmt.Errorf("call %s was told that it is number %d, and is number %d", id, q.reply, place[id])
		}
	}
	return nil
}

// cutPower crashes one engine again and again. Every other cut counts only the writes of a snapshot and of
// the trim that follows it, which are all but those to the write-ahead log.
func cutPower(t *testing.T, rng *rand.Rand, unsyncedPercent int, wrap func(vfs.FS) vfs.FS) error {
	disk, config := vfs.NewCrashableMem(), randomSizes(rng)
	config.FS, config.TrimBytes, config.MemTableBytes = disk, 16<<10, 256<<10
	r, requests := newRig(t, crashApp, crashActions, config), map[string]request{}
	for round := range 6 {
		p := &powerCut{
			disk: disk, loss: vfs.CrashCloneCfg{UnsyncedDataPercent: unsyncedPercent, RNG: rand.New(rand.NewPCG(rng.Uint64(), 0))},
			counted:  func(path string) bool { return round%2 == 0 || !strings.HasSuffix(path, ".log") },
			requests: maps.Clone(requests), done: make(chan struct{}),
		}
		p.left.Store(1 + rng.Int64N(500))
		r.config.FS = wrap(errorfs.Wrap(disk, p))
		r.outage(0)
		if err := audit(r, requests); err != nil {
			return fmt.Errorf("after %d cuts: %w", round, err)
		}
		p.load(r, round, requests)
		if t.Failed() {
			t.FailNow()
		}
		<-p.done
		disk, requests = p.kept, p.told
	}
	r.config.FS = disk
	r.outage(0)
	return audit(r, requests)
}

func TestPowerCutsLoseAndDoubleNothing(t *testing.T) {
	eachSeed(t, 12, func(t *testing.T, seed uint64, rng *rand.Rand) {
		check(t, cutPower(t, rng, int(seed%3)*40, func(files vfs.FS) vfs.FS { return files }))
	})
}

// unsyncedLog is a filesystem that skips the syncs of the write-ahead log.
type unsyncedLog struct{ vfs.FS }

type unsyncedFile struct{ vfs.File }

func (unsyncedFile) Sync() error     { return nil }
func (unsyncedFile) SyncData() error { return nil }

func (files unsyncedLog) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := files.FS.Create(name, category)
	if err == nil && strings.HasSuffix(name, ".log") {
		file = unsyncedFile{file}
	}
	return file, err
}

func TestPowerCutsLoseDataWithoutTheSync(t *testing.T) {
	t.Parallel()
	for seed := range uint64(10) {
		if err := cutPower(t, rand.New(rand.NewPCG(seed, 0)), 0, func(files vfs.FS) vfs.FS { return unsyncedLog{files} }); err != nil {
			wantText(t, err.Error(), "was acknowledged and lost")
			return
		}
	}
	t.Fatal("nothing was lost, so the test of power cuts cannot fail")
}
