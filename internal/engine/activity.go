package engine

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/meter"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/store"
)

// activityPatience is how long a busy dispatcher may keep a report waiting. A node has twice as long.
const activityPatience = time.Second

// meters is what a node has measured of an app since it started.
type meters struct {
	grain.Metrics
	appends meter.Timer
	sources sync.Map // *atomic.Uint64, by name
}

func (e *Engine) metersOf(app uint32) *meters {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.meters[app] == nil {
		e.meters[app] = new(meters)
	}
	return e.meters[app]
}

// forgetMeters frees the meters of the apps that neither the catalogue nor a program has.
func (e *Engine) forgetMeters() {
	e.mu.Lock()
	defer e.mu.Unlock()
	running := map[uint32]bool{}
	for _, p := range e.programs {
		running[p.app.ID] = true
	}
	state := e.node.Catalog()
	maps.DeleteFunc(e.meters, func(id uint32, _ *meters) bool { return !running[id] && state.AppByID(id) == nil })
}

// SourceCount returns the counter of the events that a source has read on this node.
func (e *Engine) SourceCount(a *app.App, source string) *atomic.Uint64 {
	count, _ := e.metersOf(a.ID).sources.LoadOrStore(source, new(atomic.Uint64))
	return count.(*atomic.Uint64)
}

// Disk returns the counts of what the node has written and synced.
func (e *Engine) Disk() *store.MeteredFS { return e.disk }

// Activity is one node's part of an app: what it has done since it started, and the shards that it runs now.
type Activity struct {
	Node             shard.NodeID
	Running          bool
	Work             map[uint32]*grain.Work // by action
	Sources          map[string]uint64
	Counters, Gauges map[string]float64
	Epochs, Appends  meter.Histogram
	Shards           map[uint32]*grain.Standing
}

// OwnActivity returns this node's part of an app.
func (e *Engine) OwnActivity(ctx context.Context, id uint32) (Activity, error) {
	m := e.metersOf(id)
	a := Activity{
		Node: e.node.ID(), Work: m.Work(), Epochs: m.Epochs.Read(), Appends: m.appends.Read(),
		Sources: map[string]uint64{}, Shards: map[uint32]*grain.Standing{},
	}
	a.Counters, a.Gauges = m.Read()
	for name, count := range m.sources.Range {
		a.Sources[name.(string)] = count.(*atomic.Uint64).Load()
	}
	e.mu.Lock()
	if entry := e.node.Catalog().AppByID(id); entry != nil && e.programs[entry.Stamp] != nil {
		links := e.programs[entry.Stamp].links
		a.Running = links != nil
		for _, l := range links {
			a.Running = a.Running && l.Trouble() == nil
		}
	}
	leaders := maps.Clone(e.leaders)
	e.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, activityPatience)
	defer cancel()
	for _, l := range leaders {
		l.mu.Lock()
		d := l.runs[id].dispatcher
		l.mu.Unlock()
		if d == nil {
			continue
		}
		if standing, err := d.Standing(ctx); err == nil { // or else it has just stopped
			a.Shards[l.ID] = &standing
		}
	}
	return a, nil
}

// Activity returns the parts of the nodes that answer.
func (e *Engine) Activity(ctx context.Context, a *app.App) (parts []Activity) {
	ctx, cancel := context.WithTimeout(ctx, 2*activityPatience)
	defer cancel()
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
	)
	health := e.node.Mesh.Health()
	for _, m := range e.node.Catalog().Members {
		if m.ID != e.node.ID() && !health[m.ID].Up {
			continue
		}
		asking.Go(func() {
			if part, err := e.ops.activity.Call(ctx, m.ID, a.ID); err == nil {
				mu.Lock()
				defer mu.Unlock()
				parts = append(parts, part)
			}
		})
	}
	asking.Wait()
	return parts
}
