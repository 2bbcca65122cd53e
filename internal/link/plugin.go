package link

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/wire"
)

// Plugin describes a plugin's process.
type Plugin struct {
	Name   string // as app.yaml has it
	Path   string // of the binary
	App    *app.App
	Output io.Writer // takes its standard output and error, which are otherwise logged line by line
	Logger *slog.Logger
}

// Start starts a plugin, and starts it again whenever it ends, until the link is closed.
func (p Plugin) Start(ctx context.Context) (*Link, error) {
	first, err := p.launch(ctx)
	if err != nil {
		return nil, fmt.Errorf("plugin %s: %w", p.Name, err)
	}
	l := newLink("plugin " + p.Name)
	life, end := context.WithCancel(context.Background())
	ended := make(chan struct{})
	l.actions, l.stop = first.actions, func() { end(); <-ended }
	go func() {
		defer close(ended)
		for proc := first; proc != nil; proc = p.relaunch(life, l) {
			cause := l.serve(life, proc)
			if life.Err() != nil {
				return
			}
			p.Logger.Warn("plugin ended; starting it again", "app", p.App.Name, "plugin", p.Name, "cause", cause)
			l.endSessions(cause, proc.asked.Load())
		}
	}()
	return l, nil
}

// relaunch starts the process again, backing off for as long as that fails. It returns nil once ctx ends.
func (p Plugin) relaunch(ctx context.Context, l *Link) *process {
	for failures, pause := 0, 20*time.Millisecond; ; pause = min(2*pause, 5*time.Second) {
		proc, err := p.launch(ctx)
		if failures++; err != nil && failures >= 3 && ctx.Err() == nil {
			p.Logger.Error("plugin does not start", "app", p.App.Name, "plugin", p.Name, "error", err)
			l.setTrouble(fmt.Errorf("plugin %s does not start: %w", p.Name, err))
		}
		if err == nil {
			l.setTrouble(nil)
			return proc
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(pause):
		}
	}
}

func (l *Link) setTrouble(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trouble = err
}

// silenceLimit is how long a plugin may send nothing, not even a ping, before it counts as frozen.
const silenceLimit = 30 * time.Second

// serve carries frames both ways until the process ends, and returns why it did.
func (l *Link) serve(ctx context.Context, proc *process) error {
	l.mu.Lock()
	l.restart = func() { proc.asked.Store(true); proc.kill() }
	l.mu.Unlock()
	defer context.AfterFunc(ctx, proc.dismiss)()

	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		l.drain(stop, func(frame []byte) { _ = wire.WriteFrame(proc.conn, frame) }) // the reader sees it end
	}()
	var renewed time.Time
	for {
		if time.Since(renewed) > time.Second {
			renewed = time.Now()
			_ = proc.conn.SetReadDeadline(renewed.Add(silenceLimit))
		}
		frame, err := proc.read()
		if err != nil {
			cause := proc.finish(err)
			close(stop)
			<-stopped
			return cause
		}
		l.deliver(frame)
	}
}
