package builtin

import (
	"cmp"
	"iter"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
)

// queueEarly holds the open batch's events that a timeout has shown.
const queueEarly = queueShown + 1

// The slots that externalTimeBatch adds to those of a batch window.
const (
	slotEnd      = slotOwn + iota // of the open batch
	slotGreatest                  // time seen
	slotOpened                    // the clock when the batch opened
	slotPhase                     // of a paused step
)

// externalTimeBatch flushes when a field passes a boundary. With a timeout it also shows a batch early, and
// shows the whole of it again if more events have joined.
type externalTimeBatch struct {
	batches
	external
	start   window.Field // read from the first event
	timeout int64
}

func newExternalTimeBatch(p *window.Params) (window.Window, error) {
	w := &externalTimeBatch{batches: batches{expires: p.WantsExpired()}, external: readExternal(p)}
	switch {
	case !p.More():
		w.start = w.field
	case p.Peek().Exists():
		start := value.Int(p.Int("start time"))
		w.start.Of = func(window.Event) value.Value { return start }
	default:
		w.start = p.TimeField("start time")
	}
	if p.More() {
		w.timeout = max(p.Int("timeout"), 0)
	}
	return w, nil
}

func (w *externalTimeBatch) Check(e window.Event) error {
	return cmp.Or(w.external.Check(e), checkTime(w.start, e))
}

func (w *externalTimeBatch) Process(s *window.Step, e window.Event) error {
	t, first := w.timeOf(e), *s.Slot(slotGrid) == 0
	end, greatest := s.Slot(slotEnd), s.Slot(slotGreatest)
	if first || t > *greatest {
		*greatest = t
	}
	if first || t >= *end {
		if !w.show(s, true) {
			return nil
		}
		*end, *s.Slot(slotOpened) = nextOnGrid(origin(s, w.start.Of(e).Int()), w.span, t), s.Now()
		s.CancelTimer()
	}
	w.add(s, e)
	// The timeout repeats from the opening of the batch, but a firing with nothing new would do nothing.
	if w.timeout > 0 && !s.TimerSet() {
		s.SetTimer(nextOnGrid(*s.Slot(slotOpened), w.timeout, s.Now()))
	}
	return nil
}

func (w *externalTimeBatch) Timer(s *window.Step) error {
	w.show(s, false)
	return nil
}

// The phases of show.
const (
	phaseStart = iota
	phaseJoin
	phaseFlush
)

// show flushes the open batch if events have joined it. It reports false if it has paused.
//
// The early queue keeps the open batch's events for showing them again. The shown queue holds them too,
// if they are to expire, so a second showing is an ordinary flush of the early events and the new ones.
func (w *externalTimeBatch) show(s *window.Step, closing bool) bool {
	open, early, phase := s.Queue(queueOpen), s.Queue(queueEarly), s.Slot(slotPhase)
	if *phase == phaseStart && open.Len() > 0 {
		if *phase = phaseJoin; closing && early.Len() == 0 {
			*phase = phaseFlush
		}
	}
	if *phase == phaseJoin {
		if !w.join(s) {
			return false
		}
		*phase = phaseFlush
	}
	if *phase == phaseFlush && !w.flush(s, *s.Slot(slotGreatest)) {
		return false
	}
	if *phase = phaseStart; closing {
		early.Clear()
	}
	return true
}

// slotCopies counts, in a paused join, the events that are yet to be copied.
const slotCopies = slotPhase + 1

// join leaves the whole batch in both the early queue and the open one.
func (w *externalTimeBatch) join(s *window.Step) bool {
	open, early, copies := s.Queue(queueOpen), s.Queue(queueEarly), s.Slot(slotCopies)
	if *copies == 0 {
		for open.Len() > 0 {
			if s.Pause() {
				return false
			}
			early.Push(open.Pop())
		}
		*copies = int64(early.Len())
	}
	for ; *copies > 0; *copies-- {
		if s.Pause() {
			return false
		}
		e := early.Pop()
		early.Push(e)
		open.Push(e)
	}
	return true
}

func (w *externalTimeBatch) Find(s *window.Step) iter.Seq[window.Event] {
	return func(yield func(window.Event) bool) {
		for _, queue := range []int{queueEarly, queueOpen} {
			for e := range s.Queue(queue).All() {
				if !yield(e) {
					return
				}
			}
		}
	}
}
