package builtin

import (
	"iter"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/window"
)

// The queues of a batch window.
const (
	queueOpen  = iota // the batch that is being collected
	queueShown        // the batch that the next flush expires
)

// The slots of a batch window.
const (
	slotEntering = iota // 1 while a flush is past its reset
	slotGrid            // 1 once slotOrigin is set
	slotOrigin
	slotOwn // the first that batches and grids leave free
)

// batches collects events and flushes them. Unless the query wants expired rows it keeps nothing of a
// batch that it has shown, so a partition that goes quiet needs no second flush.
type batches struct {
	expires   bool
	streaming bool // events enter as they arrive
	restamps  bool // current rows carry the time of the flush
}

func (b batches) Traits() window.Traits {
	return window.Traits{Order: aggregate.AllAtOnce, QuietTimers: b.streaming && !b.expires}
}

func (b batches) Find(s *window.Step) iter.Seq[window.Event] { return b.collected(s).All() }

func (b batches) collected(s *window.Step) *window.Queue {
	if b.streaming {
		return s.Queue(queueShown)
	}
	return s.Queue(queueOpen)
}

func (b batches) add(s *window.Step, e window.Event) {
	if b.collected(s).Push(e); b.streaming {
		s.Enter(e)
	}
}

// flush expires the batch shown before, with rows that carry the given time, and shows the open one.
// It reports false if it has paused.
func (b batches) flush(s *window.Step, expiredAt int64) bool {
	open, shown, entering := s.Queue(queueOpen), s.Queue(queueShown), s.Slot(slotEntering)
	if *entering == 0 {
		for b.expires && shown.Len() > 0 {
			if s.Pause() {
				return false
			}
			s.ExpireAs(shown.Pop(), expiredAt)
		}
		shown.Clear()
		s.Reset()
	}
	for *entering = 1; open.Len() > 0; {
		if s.Pause() {
			return false
		}
		e := open.Pop()
		if b.expires {
			shown.Push(e)
		}
		if b.restamps {
			e.Time = s.Now()
		}
		s.Enter(e)
	}
	if *entering = 0; !b.expires {
		s.Reset()
	}
	return true
}

// lengthBatch flushes at each so many events.
type lengthBatch struct {
	batches
	size int
}

func newLengthBatch(p *window.Params) (window.Window, error) {
	w := lengthBatch{batches{expires: p.WantsExpired()}, p.Count("length")}
	w.streaming = p.More() && p.Bool("choice to stream current events")
	return w, nil
}

// newBatch makes a window for which each send is a batch. A send is one event, whatever the chunk length.
func newBatch(p *window.Params) (window.Window, error) {
	if p.More() {
		p.Int("chunk length")
	}
	return lengthBatch{batches{expires: p.WantsExpired()}, 1}, nil
}

func (w lengthBatch) Process(s *window.Step, e window.Event) error {
	if w.streaming {
		if !s.Resumed() && w.collected(s).Len() < w.size || w.flush(s, s.Now()) {
			w.add(s, e)
		}
		return nil
	}
	if !s.Resumed() {
		w.add(s, e)
	}
	if s.Resumed() || w.collected(s).Len() == w.size {
		w.flush(s, s.Now())
	}
	return nil
}
