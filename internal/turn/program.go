// Package turn runs turns. A Runner takes jobs from dispatchers, runs actions against its cache of grains,
// and sends back the effects. It is the same code inside a plugin and inside the server; only the link
// that carries its frames differs. It is a leaf: it knows nothing of Pebble or Raft.
package turn

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/value"
)

// Func is the code of an action. The message is valid until it returns.
type Func func(t *Turn, m *Message) error

// Provider makes the code for an action that is built from its description, or returns nil if the
// action is not its business. The context ends when the runner stops.
type Provider func(ctx context.Context, a *app.App, action *app.Action) (Func, error)

// Program is all the code that a runner can run.
type Program struct {
	Actions   map[string]Func // by "table.method" or "method"
	Providers []Provider
	// Inits run once before the first turn. The context ends when the runner stops.
	Inits []func(ctx context.Context, a *app.App, log *slog.Logger) error
}

func (p *Program) resolve(ctx context.Context, a *app.App, spec *app.Action) (Func, error) {
	if spec.Type == app.TypeGo {
		if f := p.Actions[spec.Table+"."+spec.Method]; f != nil {
			return f, nil
		}
		return p.Actions[spec.Method], nil
	}
	for _, provide := range p.Providers {
		if f, err := provide(ctx, a, spec); f != nil || err != nil {
			return f, err
		}
	}
	return nil, nil
}

// action is an action of the app, whether or not this runner has its code.
type action struct {
	*app.Action
	run        Func // nil if another runner has it
	table      *app.Table
	config     value.Value
	errorTopic *app.Topic

	nextTimed atomic.Int64 // on the coarse clock

	slow atomic.Bool
	lane lane // where its jobs wait while it is slow

	turns     int // since a worker last stalled in it
	stalledAt int64
}

type actionName struct{ table, action string }

// directory finds the parts of an app quickly.
type directory struct {
	app          *app.App
	actions      map[uint32]*action
	actionByName map[actionName]*action
	tables       map[uint32]*app.Table
	topics       map[string]*app.Topic
}

func newDirectory(ctx context.Context, a *app.App, p *Program) (*directory, error) {
	d := &directory{
		app: a, actions: map[uint32]*action{}, actionByName: map[actionName]*action{},
		tables: map[uint32]*app.Table{}, topics: map[string]*app.Topic{},
	}
	for _, t := range a.Tables {
		d.tables[t.ID] = t
	}
	for _, t := range a.Topics {
		d.topics[t.Name] = t
	}
	for _, spec := range a.Actions {
		table, tableErr := a.Table(spec.Table)
		config, configErr := Config(spec.Config)
		run, runErr := p.resolve(ctx, a, spec)
		if err := errors.Join(tableErr, configErr, runErr); err != nil {
			return nil, fmt.Errorf("action %s.%s: %w", spec.Table, spec.Name, err)
		}
		x := &action{Action: spec, run: run, table: table, config: config, errorTopic: d.topics[spec.ErrorTopic]}
		d.actions[spec.ID], d.actionByName[actionName{spec.Table, spec.Name}] = x, x
	}
	return d, nil
}

// Config returns a handler's config as a value.
func Config(raw json.RawMessage) (value.Value, error) {
	if len(raw) == 0 {
		return value.Value{}, nil
	}
	return value.ParseJSON(string(raw))
}
