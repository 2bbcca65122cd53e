package builtin

import (
	"errors"
	"iter"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/window"
)

// session keeps its events until none has come for a gap.
type session struct {
	traits
	gap int64
}

func newSession(p *window.Params) (window.Window, error) {
	gap := p.Millis("gap")
	if !p.More() {
		return session{expiring(p, aggregate.AllAtOnce), gap}, nil
	}
	w := keyedSessions{expiring(p, aggregate.AnyOrder), latest{p.Field("key")}, gap}
	if p.More() && p.Int("allowed latency") != 0 {
		return nil, errors.New("an allowed latency is not supported; give the topic a time_field and a max_lateness")
	}
	return w, nil
}

func (w session) Process(s *window.Step, e window.Event) error {
	s.Queue(0).Push(e)
	s.Enter(e)
	s.SetTimer(s.Now() + w.gap)
	return nil
}

func (session) Timer(s *window.Step) error {
	for q := s.Queue(0); q.Len() > 0 && !s.Pause(); {
		e := q.Pop()
		s.ExpireAs(e, e.Time)
	}
	return nil
}

func (session) Find(s *window.Step) iter.Seq[window.Event] {
	return where(s.Queue(0).All(), func(window.Event) bool { return !s.TimerOverdue() })
}

// mapSessions holds the events of the open sessions, by key and number.
const mapSessions = "sessions"

// keyedSessions has a session for each key. Their last events, in order, say which closes next.
type keyedSessions struct {
	traits
	latest
	gap int64
}

func (w keyedSessions) Process(s *window.Step, e window.Event) error {
	w.put(s, e)
	s.Map(mapSessions).Put(w.keyOf(e)+numberKey(*s.Slot(slotNewest)), e.Value())
	s.Enter(e)
	awaitSpan(s, w.gap)
	return nil
}

// events yields the session that ends with last.
func (w keyedSessions) events(s *window.Step, last window.Event) iter.Seq2[string, window.Event] {
	return func(yield func(string, window.Event) bool) {
		prefix := w.keyOf(last)
		for key, v := range s.Map(mapSessions).Range(prefix, prefix+"\xff") {
			if e, _ := window.EventOf(v); !yield(key, e) {
				return
			}
		}
	}
}

func (w keyedSessions) Timer(s *window.Step) error {
	w.dropDue(s, w.gap, func(last window.Event) bool {
		for key, e := range w.events(s, last) {
			s.Map(mapSessions).Delete(key)
			if s.ExpireAs(e, e.Time); s.Pause() {
				return false
			}
		}
		return true
	})
	return nil
}

func (w keyedSessions) Find(s *window.Step) iter.Seq[window.Event] {
	return func(yield func(window.Event) bool) {
		for last := range younger(s, w.gap, w.all(s)) {
			for _, e := range w.events(s, last) {
				if !yield(e) {
					return
				}
			}
		}
	}
}
