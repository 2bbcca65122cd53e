// Package sink runs an app's sinks. Each is an action that a subscription feeds, so the dispatcher gives it
// committed events in order, retries what fails, and makes a dead letter of what is rejected.
package sink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Sinks is what sinks need of their server.
type Sinks struct {
	Logger    *slog.Logger
	LookupEnv func(string) (string, bool)
}

func compile(a *app.App, spec *app.Sink) (*connector.Sink, error) {
	files, err := service.Load(a.Descriptors)
	if err != nil {
		return nil, err
	}
	return connector.CompileSink(a, spec, files)
}

// Check reports the sinks whose secrets or certificates this server lacks. It dials nothing.
func (s Sinks) Check(a *app.App) error {
	var errs []error
	for _, spec := range a.Sinks {
		if spec.URL == "" {
			continue
		}
		if e, err := s.open(a, spec); err != nil {
			errs = append(errs, fmt.Errorf("sink %s: %w", spec.Name, err))
		} else {
			e.close()
		}
	}
	return errors.Join(errs...)
}

// Provide is the turn.Provider of sinks.
func (s Sinks) Provide(ctx context.Context, a *app.App, action *app.Action) (turn.Func, error) {
	i := slices.IndexFunc(a.Sinks, func(spec *app.Sink) bool { return spec.Table() == action.Table })
	if action.Type != app.TypeSink || i < 0 {
		return nil, nil
	}
	compiled, err := compile(a, a.Sinks[i])
	switch {
	case err != nil:
		return nil, err
	case action.Name == connector.Record:
		return rereading(compiled), nil
	case compiled.Type == app.Log:
		return logging(compiled, s.Logger.With("app", a.Name, "topic", compiled.Topic))
	case compiled.Type == app.ServiceResponse:
		return answering(compiled), nil
	}
	d := &delivery{spec: compiled.Sink, open: func() (*endpoint, error) { return s.open(a, compiled.Sink) }}
	turn.OnStop(ctx, d.stop)
	return d.run, nil
}

// render rejects an event that the sink's mapping cannot write.
func render(s *connector.Sink, m *turn.Message) (*mapper.Event, []byte, error) {
	e, err := mapper.Read(s.From.Schema, m.Payload)
	var body []byte
	if err == nil {
		body, err = s.Encode(e)
	}
	return e, body, unwritable(err)
}

func unwritable(err error) error {
	if err == nil {
		return nil
	}
	return &turn.Rejection{Err: fmt.Errorf("cannot write the event: %w", err)}
}

func logging(s *connector.Sink, log *slog.Logger) (turn.Func, error) {
	var level slog.Level
	err := level.UnmarshalText([]byte(s.Priority))
	return func(_ *turn.Turn, m *turn.Message) error {
		_, body, err := render(s, m)
		if err == nil {
			log.Log(context.Background(), level, s.Prefix+string(body))
		}
		return err
	}, err
}

// answering sends each event to the grain in which the call with its message id waits, if one does.
func answering(s *connector.Sink) turn.Func {
	return func(t *turn.Turn, m *turn.Message) error {
		e, body, err := render(s, m)
		if err != nil {
			return err
		}
		id := m.Headers[service.MessageID]
		if s.MessageID != nil {
			if id, err = s.MessageID.Text(e); err != nil {
				return unwritable(err)
			}
		}
		if _, err := app.KeyString.Canonical(id); err == nil && id != "" {
			t.Send(app.SourceTable, id, connector.Answer, value.SharedBytes(wire.View(body)))
		}
		return nil
	}
}
