package turn

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/wire"
)

// PingEvery is how often a plugin shows that it is alive.
const PingEvery = 2 * time.Second

// Serve runs the program for the server at the other end of conn, until the server closes it.
func Serve(conn io.ReadWriter, p *Program, level slog.Level) error {
	var mu sync.Mutex
	send := func(frame []byte) {
		mu.Lock()
		defer mu.Unlock()
		_ = wire.WriteFrame(conn, frame) // the reader finds out that the server is gone
	}
	log := slog.New(slog.NewJSONHandler(logFrames(send), &slog.HandlerOptions{Level: level}))
	in := bufio.NewReaderSize(conn, 16<<10)
	setup, err := wire.ReadFrame(in)
	if err != nil {
		return fmt.Errorf("read setup: %w", err)
	}

	// Init hooks run beside the reader, so that one that never returns cannot outlive the server.
	started := make(chan *Runner, 1)
	go func() {
		r := offer(setup, p, Options{Logger: log, Send: send})
		if r == nil {
			return
		}
		started <- r
		for {
			select {
			case <-r.ctx.Done():
				return
			case <-time.After(PingEvery):
				send(wire.NewFrame(wire.FramePing, 0, 0))
			}
		}
	}()
	var r *Runner
	for {
		frame, err := wire.ReadFrame(in)
		if err != nil {
			select {
			case r = <-started: // it has had no work yet
			default:
			}
			if r != nil {
				r.Close()
			}
			return nil
		}
		if r == nil {
			r = <-started
		}
		r.Receive(frame)
	}
}

// logFrames sends each record to the server, which logs it in its own format.
type logFrames func(frame []byte)

func (send logFrames) Write(record []byte) (int, error) {
	send(append(wire.NewFrame(wire.FrameLog, 0, len(record)), record...))
	return len(record), nil
}

// offer starts a runner for the app in a setup frame, and tells the server what came of it.
func offer(setup []byte, p *Program, o Options) *Runner {
	_, _, body := wire.OpenFrame(setup)
	var (
		a      app.App
		r      *Runner
		answer = wire.Offer{LinkVersion: wire.LinkVersion}
	)
	err := json.Unmarshal([]byte(body.Rest()), &a)
	if err == nil {
		r, err = NewRunner(&a, p, o)
	}
	if err == nil {
		answer.Actions = r.Actions()
	} else {
		answer.Error = errorText(err)
	}
	text, _ := json.Marshal(answer) // numbers and text cannot fail
	o.Send(append(wire.NewFrame(wire.FrameOffer, 0, len(text)), text...))
	return r
}

// ErrNotStarted is what a plugin says when anything but a server starts it.
var ErrNotStarted = errors.New("this program is a Grainmill plugin: list it under plugins in app.yaml, and start it with `grainmill run app.yaml`")
