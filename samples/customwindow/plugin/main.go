// The plugin of the customwindow sample. It has no actions, only a window.
package main

import (
	"context"
	"iter"
	"log/slog"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/window"
)

var steadyWindow = window.Register("sample:steady", newSteady)

func main() { handler.Serve(nil, steadyWindow) }

// steady lets an event in once its field has kept a new value for a while, and holds it until the next such
// event. It turns a contact that chatters into one row for each real change.
type steady struct {
	field window.Field
	hold  int64
}

// Each of its queues has one event at most.
const (
	accepted = iota
	candidate
)

func newSteady(p *window.Params) (window.Window, error) {
	return steady{field: p.Field("field"), hold: p.Millis("time to hold")}, nil
}

func (w steady) Process(s *window.Step, e window.Event) error {
	hasValue := func(q *window.Queue) bool { return q.Len() > 0 && w.field.Of(q.Front()) == w.field.Of(e) }
	waiting := s.Queue(candidate)
	if hasValue(waiting) {
		return nil
	}
	waiting.Clear()
	s.CancelTimer()
	if !hasValue(s.Queue(accepted)) {
		waiting.Push(e)
		s.SetTimer(s.Now() + w.hold)
	}
	return nil
}

func (steady) Timer(s *window.Step) error {
	held, e := s.Queue(accepted), s.Queue(candidate).Pop()
	if held.Len() > 0 {
		s.Expire(held.Pop())
	}
	held.Push(e)
	s.Enter(e)
	return nil
}

func (steady) Find(s *window.Step) iter.Seq[window.Event] { return s.Queue(accepted).All() }

// Start and Stop are the place to open and close a resource. This window has none.
func (w steady) Start(context.Context) error {
	slog.Info("steady window started", "hold_ms", w.hold)
	return nil
}

func (steady) Stop() { slog.Info("steady window stopped") }
