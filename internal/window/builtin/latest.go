package builtin

import (
	"encoding/binary"
	"iter"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
)

// The slots and maps of latest. They leave room for those of a batch window.
const (
	slotNewest = slotOwn + iota // the number of the last event put
	slotOldest                  // no event has a lower number, so a search need not pass deleted entries

	mapNumbers = "numbers" // by key
	mapEvents  = "events"  // by number
)

// latest holds the latest event of each key, in the order of their arrival.
type latest struct{ key window.Field }

func numberKey(n int64) string { return string(binary.BigEndian.AppendUint64(nil, uint64(n))) }

func (l latest) keyOf(e window.Event) string { return window.KeyOf(e, l.key) }

func (latest) len(s *window.Step) int { return s.Map(mapEvents).Len() }

func (latest) has(s *window.Step, key string) bool { return s.Map(mapNumbers).Get(key).Exists() }

// put makes e the newest, and returns the event of its key that it replaces.
func (l latest) put(s *window.Step, e window.Event) (replaced window.Event, ok bool) {
	numbers, events, key := s.Map(mapNumbers), s.Map(mapEvents), l.keyOf(e)
	if before := numbers.Get(key); before.Exists() {
		replaced, ok = window.EventOf(events.Get(numberKey(before.Int())))
		events.Delete(numberKey(before.Int()))
	}
	newest := s.Slot(slotNewest)
	*newest++
	numbers.Put(key, value.Int(*newest))
	events.Put(numberKey(*newest), e.Value())
	return replaced, ok
}

func (latest) oldest(s *window.Step) (window.Event, bool) {
	for key, v := range s.Map(mapEvents).Range(numberKey(*s.Slot(slotOldest)), "") {
		*s.Slot(slotOldest) = int64(binary.BigEndian.Uint64([]byte(key)))
		return window.EventOf(v)
	}
	return window.Event{}, false
}

// dropOldest removes the event that oldest has just returned.
func (l latest) dropOldest(s *window.Step, e window.Event) {
	s.Map(mapEvents).Delete(numberKey(*s.Slot(slotOldest)))
	s.Map(mapNumbers).Delete(l.keyOf(e))
	if *s.Slot(slotOldest)++; l.len(s) == 0 {
		*s.Slot(slotOldest), *s.Slot(slotNewest) = 0, 0
	}
}

// dropDue removes the events that arrived at least span ago, and sets the timer for the next. An event
// stays if leave reports false, which means that it has paused.
func (l latest) dropDue(s *window.Step, span int64, leave func(window.Event) bool) {
	for e, ok := l.oldest(s); ok; e, ok = l.oldest(s) {
		if due := e.Arrived() + span; due > s.Now() {
			s.SetTimer(due)
			return
		}
		if s.Pause() || !leave(e) {
			return
		}
		l.dropOldest(s, e)
	}
}

// moveTo empties l into a queue. It reports false if it has paused.
func (l latest) moveTo(s *window.Step, q *window.Queue) bool {
	for e, ok := l.oldest(s); ok; e, ok = l.oldest(s) {
		if s.Pause() {
			return false
		}
		q.Push(e)
		l.dropOldest(s, e)
	}
	return true
}

func (latest) all(s *window.Step) iter.Seq[window.Event] { return stored(s, mapEvents) }
