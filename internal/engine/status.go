package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/shard"
)

// Status says what an app has left to do.
type Status struct {
	grain.Status
	App              *app.App
	Counters, Gauges map[string]float64
}

type statusPart struct {
	Wait     bool
	Patience grain.Patience
}

// shardStatus has the metrics of the shard's node, which are the same for all that it leads.
type shardStatus struct {
	Status           *grain.Status
	Node             shard.NodeID
	Counters, Gauges map[string]float64
}

func (l *leader) status(ctx context.Context, to target, q statusPart) (shardStatus, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (s shardStatus, err error) {
		if err := l.confirm(ctx); err != nil {
			return s, err
		}
		if q.Wait {
			s.Status, err = d.Wait(ctx, q.Patience)
		} else {
			s.Status, err = d.Status(ctx)
		}
		s.Node = l.engine.node.ID()
		s.Counters, s.Gauges = d.Metrics.Read()
		return s, err
	})
}

func (e *Engine) status(ctx context.Context, a *app.App, q statusPart) (*Status, error) {
	parts, err := e.ops.status.onAll(ctx, e, a, q)
	if err != nil {
		return nil, err
	}
	s := &Status{App: a, Counters: map[string]float64{}, Gauges: map[string]float64{}}
	shards := make([]*grain.Status, len(parts))
	for i, part := range parts {
		if shards[i] = part.Status; !slices.ContainsFunc(parts[i+1:], func(later shardStatus) bool { return later.Node == part.Node }) {
			for name, n := range part.Counters {
				s.Counters[name] += n
			}
			maps.Copy(s.Gauges, part.Gauges)
		}
	}
	s.Status = *grain.Merge(shards)
	return s, nil
}

// Status returns an app's status now.
func (e *Engine) Status(ctx context.Context, name string) (*Status, error) {
	return withApp(ctx, e, name, func(a *app.App) (*Status, error) { return e.status(ctx, a, statusPart{}) })
}

// Wait returns an app's status once it has nothing left to do but timers and blocked grains.
func (e *Engine) Wait(ctx context.Context, name string) (*Status, error) {
	return e.wait(ctx, name, grain.Fresh, grain.Lasting)
}

// Settle is Wait for a virtual clock. It gives a failing grain no attempt before its time.
func (e *Engine) Settle(ctx context.Context, name string) (*Status, error) {
	return e.wait(ctx, name, grain.Impatient, grain.Impatient)
}

// wait asks in rounds. Each shard answers when it is idle, but may be given work by another just after. If
// two rounds count the same traffic, and all of it taken, then there was a moment between them with none.
func (e *Engine) wait(ctx context.Context, name string, first, later grain.Patience) (*Status, error) {
	return withApp(ctx, e, name, func(a *app.App) (*Status, error) {
		before, err := e.status(ctx, a, statusPart{true, first})
		for pause := time.Duration(0); err == nil && e.shards() > 1 && !before.Stuck; {
			if traffic := before.Traffic(); traffic.Sent != traffic.Taken {
				pause = min(2*pause+200*time.Microsecond, 20*time.Millisecond)
				if err := e.pause(ctx, pause); err != nil {
					return nil, err
				}
			}
			now, err := e.status(ctx, a, statusPart{true, later})
			if err != nil || now.Traffic() == before.Traffic() && now.Traffic().UnderWay() == 0 {
				return now, err
			}
			before = now
		}
		return before, err
	})
}
