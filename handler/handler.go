// Package handler is what the actions of a Grainmill app are written with.
//
// An action is a function of a grain and a message. Each run of it is a turn, and a grain runs one turn
// at a time, so an action needs no locks for its grain's state. If it returns nil, all its writes, sends,
// publishes, timers and its reply take effect together, exactly once. If it returns an error or panics,
// none do, and the turn is retried.
//
// The same [Actions] run in a plugin ([Serve]), linked into an embedded server, and in the test kit.
package handler

import (
	"context"
	"errors"
	"log/slog"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/turn"
)

// Action handles one message in its grain's turn. Turns of different grains run at the same time.
type Action func(g *Grain, m Message) error

// Actions names the actions of a program. A name is an action's action_name in app.yaml (or its
// method_name, if it has one), or "table.action" where two tables share a name.
type Actions map[string]Action

// Message is what an action is run on. Its fields are:
//
//	Payload Value
//	ID      MessageID         // the same on every retry: the idempotency key for outside calls
//	Key     string            // the event's key; the grain's if the message is no event
//	Time    time.Time         // when the event was logged, the call arrived or the timer was due
//	Headers map[string]string
//	Expired bool              // a row that left a query's window
//	Attempt int               // 1, and one more after each failure
//	Cookie  Value             // in a reply action: what Call was given
//	Err     error             // in a reply action: the rejection, or ErrTimeout
type Message = turn.Message

// Typed makes an action that takes its payload decoded from JSON. A payload that does not fit T is
// rejected.
func Typed[T any](action func(g *Grain, m Message, payload T) error) Action {
	return func(g *Grain, m Message) error {
		var payload T
		if err := m.Payload.Decode(&payload); err != nil {
			return err
		}
		return action(g, m, payload)
	}
}

// Batch makes an action that takes, in one turn, the messages that wait for it at its grain. It gets one
// at a time unless app.yaml gives it handles_multiple_actions, and always gets a call alone. If a batch
// fails, its messages are run one by one, so that only the guilty one is retried or rejected.
func Batch(action func(g *Grain, batch []Message) error) Action {
	return func(g *Grain, _ Message) error { return action(g, g.turn().Gather()) }
}

// Reject marks an error as final: the turn is undone and not retried. If the message has a caller the
// error goes to the caller; otherwise the message becomes a dead letter.
func Reject(err error) error {
	if err == nil {
		err = errors.New("rejected")
	}
	return &turn.Rejection{Err: err}
}

// Option adds to a program.
type Option func(*turn.Program)

// Setup is what an init hook is given.
type Setup struct {
	App    string
	Logger *slog.Logger
	// Config holds the config of each handler that has one, by the handler's name.
	Config map[string]Value
}

// OnInit runs a hook before the first turn, each time that the program starts for a version of an app.
// If it fails, a deploy is refused. Its context ends when that version stops.
func OnInit(hook func(ctx context.Context, s Setup) error) Option {
	return func(p *turn.Program) {
		p.Inits = append(p.Inits, func(ctx context.Context, a *app.App, log *slog.Logger) error {
			s := Setup{App: a.Name, Logger: log, Config: map[string]Value{}}
			for _, action := range a.Actions {
				config, err := turn.Config(action.Config)
				if err != nil {
					return err
				}
				if config.Exists() {
					s.Config[action.Handler] = config
				}
			}
			return hook(ctx, s)
		})
	}
}

// Program is the form in which the server and the test kit take actions. Apps have no use for it.
func (actions Actions) Program(options ...Option) *turn.Program {
	p := &turn.Program{Actions: map[string]turn.Func{}}
	for name, action := range actions {
		if action != nil {
			p.Actions[name] = func(t *turn.Turn, m *Message) error { return action((*Grain)(t), *m) }
		}
	}
	for _, option := range options {
		option(p)
	}
	return p
}
