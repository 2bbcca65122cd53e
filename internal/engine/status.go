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
	Began    int64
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
			s.Status, err = d.Wait(ctx, q.Began, q.Patience)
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
	if problem := e.diskProblem(); problem != "" {
		s.Problems = append(s.Problems, problem)
	}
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

// wait asks in rounds. Each shard answers when it is idle, and only another can give it work after that. The
// first to be given any would get it from a shard that sent it before its own answer, so it would show as
// under way.
func (e *Engine) wait(ctx context.Context, name string, first, later grain.Patience) (*Status, error) {
	q := statusPart{Wait: true, Began: e.now(), Patience: first}
	return withApp(ctx, e, name, func(a *app.App) (*Status, error) {
		for pause := time.Duration(0); ; pause = min(2*pause+100*time.Microsecond, 20*time.Millisecond) {
			s, err := e.status(ctx, a, q)
			if err != nil || !s.UnderWay || s.Stuck {
				return s, err
			}
			if err := e.pause(ctx, pause); err != nil {
				return nil, err
			}
			q.Patience = later
		}
	})
}
