package server

import (
	"context"
	"os"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	rpc "github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/connector/sink"
	"github.com/grainmill/grainmill/internal/connector/source"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/turn"
)

func init() {
	for _, name := range rpc.EventServices {
		serviceAccess[name] = callers // each message names its app, and is checked by allowEvent
	}
}

func allowEvent(ctx context.Context, right auth.Right, app string) error {
	return callerOf(ctx).holds(right, app)
}

func (s *Server) sinks() sink.Sinks {
	return sink.Sinks{Logger: s.config.Logger, LookupEnv: os.LookupEnv}
}

func (s *Server) connectors() []turn.Provider {
	return []turn.Provider{s.sinks().Provide, source.Provide}
}

func (s *Server) startSources() {
	s.sources = source.Start(source.Config{
		Engine: s.engine, Changed: &s.engine.Node().Changed, Authorize: s.authorize,
		Logger: s.config.Logger, LookupEnv: os.LookupEnv, Stopping: s.stopping, WriteError: writeError,
	})
	s.service.sources = s.sources
}

// switchTo deploys a version together with its sources and sinks.
func (s *Server) switchTo(ctx context.Context, d engine.Deployment) (deployed *app.App, err error) {
	if err := s.sinks().Check(d.App); err != nil {
		return nil, fault.Refused.Errorf("deploy of %s refused: %w", d.App.Name, err)
	}
	source.Equip(d.App)
	err = s.sources.Change(ctx, d.App, func() (err error) { deployed, err = s.engine.Deploy(ctx, d); return err })
	return deployed, err
}

// remove deletes an app, and closes the ports that only it had.
func (s *Server) remove(ctx context.Context, name string) error {
	return s.sources.Change(ctx, nil, func() error { return s.engine.Remove(ctx, name) })
}
