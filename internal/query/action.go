package query

import (
	"context"
	"fmt"
	"sync"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/expr"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/window"
)

// turnShare is what one turn of a large step may write, by the estimate in costs. It is far enough below
// limit.TurnEffects for text that grows sixfold in JSON.
var turnShare = 8 << 20

// Provide is the turn.Provider of the queries that need no plugin.
func Provide(ctx context.Context, a *app.App, spec *app.Action) (turn.Func, error) {
	return provide(ctx, a, spec, nil)
}

// Providing returns the turn.Provider of the queries that use a program's own windows, which are named in
// lower case.
func Providing(own map[string]window.Factory) turn.Provider {
	return func(ctx context.Context, a *app.App, spec *app.Action) (turn.Func, error) {
		return provide(ctx, a, spec, own)
	}
}

func provide(ctx context.Context, a *app.App, spec *app.Action, own map[string]window.Factory) (turn.Func, error) {
	if spec.Query == nil {
		return nil, nil
	}
	tree, err := siddhiql.ParseQuery(spec.Query.Text)
	if err != nil {
		return nil, err
	}
	if own != nil && (tree.Window == nil || BuiltIn(tree.Window.Name) != nil) {
		return nil, nil
	}
	x, err := newAction(a, spec, tree, own)
	if err != nil || x.window == nil {
		return nil, err
	}
	if starter, ok := x.window.(window.Starter); ok {
		if err := starter.Start(ctx); err != nil {
			return nil, fmt.Errorf("start window %s: %w", tree.Window.Name, err)
		}
		turn.OnStop(ctx, starter.Stop)
	}
	return x.run, nil
}

// Unserved is the error for a query that no program has offered to run.
func Unserved(spec *app.Action) error {
	tree, err := siddhiql.ParseQuery(spec.Query.Text)
	if err == nil {
		err = unknownWindow(tree.Window)
	}
	return fmt.Errorf("query %s: %w", spec.Table, err)
}

// action is a query in its app.
type action struct {
	*Plan
	spec        *app.Action
	into        *app.Topic
	keyColumn   int  // or -1
	timeField   int  // or -1
	passesClock bool // its rows tell the next query the event time
	workers     sync.Pool
}

// worker is the scratch memory of one turn.
type worker struct {
	output *output
	runner *window.Runner
	env    expr.Env
}

func newAction(a *app.App, spec *app.Action, tree *siddhiql.Query, own map[string]window.Factory) (*action, error) {
	from, err := a.Topic(tree.From.Text)
	if err != nil {
		return nil, err
	}
	x := &action{spec: spec, timeField: from.Schema.Index(from.TimeField)}
	if x.into, err = a.Topic(tree.Into.Text); err != nil {
		return nil, err
	}
	if x.Plan, err = Compile(tree, from.Schema, own); err != nil {
		return nil, err
	}
	x.keyColumn = x.Out.Index(x.into.KeyName)
	x.passesClock = spec.Query.Clock != nil && x.into.TimeField == ""
	x.workers.New = func() any {
		w := &worker{output: newOutput(x), env: expr.Env{In: make(schema.Row, len(x.In))}}
		w.runner = window.NewRunner(x.window, w.output, spec.Name, spec.Query.Clock, x.costs())
		w.output.step = w.runner.Step()
		return w
	}
	return x, nil
}

func (a *action) costs() window.Costs {
	c := window.Costs{Signal: 64 + 32*len(a.funcs), Byte: 1, Turn: turnShare}
	for _, f := range a.funcs {
		if f.Stores {
			c.Byte++ // its cells repeat the partition's key, which is in the event
		}
	}
	for _, f := range a.Out {
		if c.Signal += len(f.Name) + 28; f.Type == schema.String || f.Type == schema.Object {
			c.Byte++ // each such column may repeat the event's text
		}
	}
	return c
}

func (a *action) run(t *turn.Turn, m *turn.Message) error {
	w := a.workers.Get().(*worker)
	defer a.workers.Put(w)
	w.output.turn = t
	w.runner.Begin(t)
	if t.Called() {
		return a.find(t, w, m.Payload)
	}
	for more := true; more; more = w.runner.Continue() && t.Next() {
		if !t.ByTimer() {
			if err := a.arrive(t, w, m); err != nil {
				return &turn.Rejection{Err: err}
			}
		}
		if err := w.runner.Run(); err != nil {
			return err
		}
	}
	w.runner.Save()
	return nil
}

func (a *action) arrive(t *turn.Turn, w *worker, m *turn.Message) (err error) {
	env := &w.env
	if err := a.In.Decode(m.Payload, env.In); err != nil {
		return err
	}
	e := window.Arrival{Clock: t.At(), Time: m.Time.UnixMilli(), Headers: t.Headers()}
	switch {
	case a.timeField >= 0:
		if e.Time, err = schema.Time(env.In[a.timeField]); err != nil {
			return fmt.Errorf("field %q: %w", a.In[a.timeField].Name, err)
		}
		e.Headers, _, _ = cutClock(e.Headers, e.Time)
		e.Clock, e.Seen = e.Time, e.Time
	case a.spec.Query.Clock != nil:
		e.Headers, e.Clock, e.Seen = cutClock(e.Headers, e.Time)
	}
	if env.Time, env.Now = e.Time, e.Clock; allHold(a.filters, env) {
		e.Row = env.In
	}
	return w.runner.Arrive(&e)
}

// rowKey returns the first of the row's key field and its partition that is a key of the topic. A flush
// must not fail over one row.
func (a *action) rowKey(row schema.Row, partition string) string {
	if a.keyColumn >= 0 && row[a.keyColumn].Exists() {
		if key, err := a.into.KeyType.FromField(row[a.keyColumn]); err == nil {
			return key
		}
	}
	key, err := a.into.KeyType.Canonical(partition)
	if err != nil && a.into.KeyType == app.KeyLong {
		return "0"
	}
	return key
}
