package builtin

import (
	"iter"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/window"
)

// uniqueLength keeps the latest event of each of the last keys.
type uniqueLength struct {
	latest
	most int
}

func newUniqueLength(p *window.Params) (window.Window, error) {
	return uniqueLength{latest{p.Field("key")}, p.Count("length")}, nil
}

func (w uniqueLength) Process(s *window.Step, e window.Event) error {
	if replaced, ok := w.put(s, e); ok {
		s.Expire(replaced)
	} else if w.len(s) > w.most {
		oldest, _ := w.oldest(s)
		w.dropOldest(s, oldest)
		s.Expire(oldest)
	}
	s.Enter(e)
	return nil
}

func (w uniqueLength) Find(s *window.Step) iter.Seq[window.Event] { return w.all(s) }

// uniqueTime keeps the latest event of each key for a span.
type uniqueTime struct {
	traits
	latest
	span int64
}

func newUniqueTime(p *window.Params) (window.Window, error) {
	return uniqueTime{expiring(p, aggregate.AnyOrder), latest{p.Field("key")}, p.Millis("time")}, nil
}

func (w uniqueTime) Process(s *window.Step, e window.Event) error {
	if replaced, ok := w.put(s, e); ok {
		s.Expire(replaced)
	}
	s.Enter(e)
	awaitSpan(s, w.span)
	return nil
}

func (w uniqueTime) Timer(s *window.Step) error {
	w.dropDue(s, w.span, func(e window.Event) bool { s.Expire(e); return true })
	return nil
}

func (w uniqueTime) Find(s *window.Step) iter.Seq[window.Event] { return younger(s, w.span, w.all(s)) }

// deduplicate lets an event in unless one of its key got in lately.
type deduplicate struct{ uniqueTime }

func newDeduplicate(p *window.Params) (window.Window, error) {
	// An event of exactly that age still blocks, so it is kept for one millisecond more.
	return deduplicate{uniqueTime{traits{Order: aggregate.AllAtOnce, QuietTimers: true}, latest{p.Field("key")}, p.Millis("time") + 1}}, nil
}

func (w deduplicate) Process(s *window.Step, e window.Event) error {
	if w.has(s, w.keyOf(e)) {
		return nil
	}
	return w.uniqueTime.Process(s, e)
}

func (w deduplicate) Timer(s *window.Step) error {
	w.dropDue(s, w.span, func(window.Event) bool { return true })
	return nil
}

// uniqueEver keeps the latest event of every key, or with first set, the first.
type uniqueEver struct {
	traits
	keys  []window.Field
	first bool
}

func newUniqueEver(p *window.Params) (window.Window, error) {
	return uniqueEver{keys: append([]window.Field{p.Field("key")}, remainingFields(p, "key")...)}, nil
}

func newUniqueFirst(p *window.Params) (window.Window, error) {
	return uniqueEver{traits{Order: aggregate.AllAtOnce}, append([]window.Field{p.Field("key")}, remainingFields(p, "key")...), true}, nil
}

func (w uniqueEver) Process(s *window.Step, e window.Event) error {
	events, key := s.Map(mapEvents), window.KeyOf(e, w.keys...)
	if held, ok := window.EventOf(events.Get(key)); ok && w.first {
		return nil
	} else if ok {
		s.Expire(held)
	}
	events.Put(key, e.Value())
	s.Enter(e)
	return nil
}

func (uniqueEver) Find(s *window.Step) iter.Seq[window.Event] { return stored(s, mapEvents) }

// uniqueLengthBatch collects the latest event of each key, and flushes at each so many keys.
type uniqueLengthBatch struct {
	batches
	latest
	size int
}

func newUniqueLengthBatch(p *window.Params) (window.Window, error) {
	return uniqueLengthBatch{batches{expires: p.WantsExpired(), restamps: true}, latest{p.Field("key")}, p.Count("length")}, nil
}

func (w uniqueLengthBatch) Process(s *window.Step, e window.Event) error {
	if !s.Resumed() {
		w.put(s, e)
	}
	if (s.Resumed() || w.len(s) == w.size) && w.moveTo(s, s.Queue(queueOpen)) {
		w.flush(s, s.Now())
	}
	return nil
}

func (w uniqueLengthBatch) Find(s *window.Step) iter.Seq[window.Event] { return w.all(s) }

// uniqueTimeBatch collects the latest event of each key, and flushes as timeBatch does.
type uniqueTimeBatch struct {
	timeBatch
	latest
}

func newUniqueTimeBatch(p *window.Params) (window.Window, error) {
	key := p.Field("key")
	return uniqueTimeBatch{timeBatch{batches{expires: p.WantsExpired(), restamps: true}, readGrid(p)}, latest{key}}, nil
}

func (w uniqueTimeBatch) Process(s *window.Step, e window.Event) error {
	w.put(s, e)
	w.await(s)
	return nil
}

func (w uniqueTimeBatch) Timer(s *window.Step) error {
	if !w.moveTo(s, s.Queue(queueOpen)) {
		return nil
	}
	return w.timeBatch.Timer(s)
}

func (w uniqueTimeBatch) Find(s *window.Step) iter.Seq[window.Event] { return w.all(s) }
