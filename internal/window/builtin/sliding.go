package builtin

import (
	"errors"
	"iter"
	"math"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/window"
)

// length keeps the last events.
type length struct {
	traits
	most int
}

func newLength(p *window.Params) (window.Window, error) {
	return length{traits{Order: aggregate.OldestFirst}, p.Count("length")}, nil
}

func (w length) Process(s *window.Step, e window.Event) error {
	q := s.Queue(0)
	if q.Len() == w.most {
		s.Expire(q.Pop())
	}
	q.Push(e)
	s.Enter(e)
	return nil
}

func (length) Find(s *window.Step) iter.Seq[window.Event] { return s.Queue(0).All() }

// timeLength keeps the last events, each for a span at most.
type timeLength struct {
	length
	span int64
}

func newTime(p *window.Params) (window.Window, error) {
	return timeLength{length{expiring(p, aggregate.OldestFirst), math.MaxInt}, p.Millis("time")}, nil
}

func newTimeLength(p *window.Params) (window.Window, error) {
	span := p.Millis("time")
	return timeLength{length{expiring(p, aggregate.OldestFirst), p.Count("length")}, span}, nil
}

func (w timeLength) Process(s *window.Step, e window.Event) error {
	awaitSpan(s, w.span)
	return w.length.Process(s, e)
}

func (w timeLength) Timer(s *window.Step) error {
	popDue(s, w.span, s.Expire)
	return nil
}

func (w timeLength) Find(s *window.Step) iter.Seq[window.Event] {
	return younger(s, w.span, s.Queue(0).All())
}

// awaitSpan sets the timer for the event that has just arrived, unless it is set for an older one.
func awaitSpan(s *window.Step, span int64) {
	if !s.TimerSet() {
		s.SetTimer(s.Now() + span)
	}
}

// popDue hands over the events that arrived at least span ago, and sets the timer for the next.
func popDue(s *window.Step, span int64, take func(window.Event)) {
	for q := s.Queue(0); q.Len() > 0; take(q.Pop()) {
		if due := q.Front().Arrived() + span; due > s.Now() {
			s.SetTimer(due)
			return
		}
		if s.Pause() {
			return
		}
	}
}

// delay lets each event in a span after it arrived.
type delay struct {
	traits
	span int64
}

func newDelay(p *window.Params) (window.Window, error) {
	return delay{traits{Order: aggregate.AllAtOnce}, p.Millis("time")}, nil
}

func (w delay) Process(s *window.Step, e window.Event) error {
	awaitSpan(s, w.span)
	s.Queue(0).Push(e)
	return nil
}

func (w delay) Timer(s *window.Step) error {
	popDue(s, w.span, func(e window.Event) {
		e.Time = s.Now()
		s.Enter(e)
	})
	return nil
}

func (delay) Find(s *window.Step) iter.Seq[window.Event] { return s.Queue(0).All() }

// external is what the windows that read the time from a field have in common.
type external struct {
	field window.Field
	span  int64
}

func readExternal(p *window.Params) external {
	return external{p.TimeField("timestamp"), p.Millis("time")}
}

func (x external) timeOf(e window.Event) int64 { return x.field.Of(e).Int() }

func (x external) Check(e window.Event) error { return checkTime(x.field, e) }

// Timer makes the window one that gets its events in order, where the topic has a time_field.
func (external) Timer(*window.Step) error { return nil }

func checkTime(field window.Field, e window.Event) error {
	v := field.Of(e)
	if !v.Exists() {
		return errors.New("the field that the window takes its time from is null")
	}
	if ms := v.Int(); ms < -1<<62 || ms > 1<<62 {
		_, err := schema.Time(v)
		return err
	}
	return nil
}

// externalTime keeps the events whose field is within a span of the newest.
type externalTime struct {
	traits
	external
}

func newExternalTime(p *window.Params) (window.Window, error) {
	return externalTime{traits{Order: aggregate.OldestFirst, QuietTimers: true}, readExternal(p)}, nil
}

func (w externalTime) Process(s *window.Step, e window.Event) error {
	q, now := s.Queue(0), w.timeOf(e)
	for q.Len() > 0 && w.timeOf(q.Front())+w.span <= now {
		if s.Pause() {
			return nil
		}
		s.ExpireAs(q.Pop(), now)
	}
	q.Push(e)
	s.Enter(e)
	return nil
}

func (externalTime) Find(s *window.Step) iter.Seq[window.Event] { return s.Queue(0).All() }
