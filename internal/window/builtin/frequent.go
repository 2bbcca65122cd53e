package builtin

import (
	"errors"
	"iter"
	"math"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
	"github.com/grainmill/grainmill/internal/wire"
)

// The maps of tallies.
const (
	mapTallies = "tallies" // by key
	mapLevels  = "levels"  // by level and key, so that the keys to drop come first
)

// tallies counts the events of each key, and remembers the latest.
type tallies struct{ keys []window.Field }

func readTallies(p *window.Params) tallies {
	if !p.More() {
		return tallies{p.AllFields()}
	}
	return tallies{remainingFields(p, "key")}
}

// tally is one key's entry. The key is dropped once the window's floor reaches its level.
type tally struct {
	level, count int64
	entered      bool // the aggregates hold its event
	event        window.Event
}

func parseTally(v value.Value) tally {
	r := wire.NewReader(value.Raw(v))
	t := tally{level: int64(r.Uint()), count: int64(r.Uint()), entered: r.Bool()}
	t.event, _ = window.EventOf(value.SharedBytes(r.Rest()))
	return t
}

func (tallies) get(s *window.Step, key string) (tally, bool) {
	v := s.Map(mapTallies).Get(key)
	if !v.Exists() {
		return tally{}, false
	}
	return parseTally(v), true
}

// raise counts e on top of its key's tally. The event that it replaces leaves the aggregates with no row,
// where Siddhi leaves it in them for good.
func (tallies) raise(s *window.Step, key string, t tally, e window.Event, enters bool) {
	levels := s.Map(mapLevels)
	if t.count > 0 {
		levels.Delete(numberKey(t.level) + key)
	}
	levels.Put(numberKey(t.level+1)+key, value.Text(""))
	b := wire.AppendBool(wire.AppendUint(wire.AppendUint(nil, uint64(t.level+1)), uint64(t.count+1)), enters)
	s.Map(mapTallies).Put(key, value.Bytes(append(b, value.Raw(e.Value())...)))
	if t.entered {
		s.Forget(t.event)
	}
	if enters {
		s.Enter(e)
	}
}

// dropLevel drops the keys at a level. It reports false if it has paused.
func (w tallies) dropLevel(s *window.Step, level int64) bool {
	for entry := range s.Map(mapLevels).Range(numberKey(level), numberKey(level+1)) {
		if s.Pause() {
			return false
		}
		key := entry[len(numberKey(level)):]
		t, _ := w.get(s, key)
		s.Map(mapLevels).Delete(entry)
		s.Map(mapTallies).Delete(key)
		if t.entered {
			s.Expire(t.event)
		} else {
			s.Discard(t.event)
		}
	}
	return true
}

func (tallies) Find(s *window.Step) iter.Seq[window.Event] {
	return func(yield func(window.Event) bool) {
		for _, v := range s.Map(mapTallies).Range("", "") {
			if t := parseTally(v); t.entered && !yield(t.event) {
				return
			}
		}
	}
}

// frequent is the Misra-Gries summary. It raises a floor instead of lowering every counter.
type frequent struct {
	most int
	tallies
}

func newFrequent(p *window.Params) (window.Window, error) {
	return frequent{p.Count("number of keys"), readTallies(p)}, nil
}

func (w frequent) Process(s *window.Step, e window.Event) error {
	key, floor := window.KeyOf(e, w.keys...), s.Slot(0)
	full := func() bool { return s.Map(mapTallies).Len() == w.most }
	t, known := w.get(s, key)
	if !known && (s.Resumed() || full()) {
		if !s.Resumed() {
			*floor++
		}
		if !w.dropLevel(s, *floor) || full() {
			return nil
		}
	}
	if !known {
		t.level = *floor
	}
	w.raise(s, key, t, e, true)
	return nil
}

// lossyFrequent is lossy counting. A key's level is its count plus the buckets that had ended before it.
type lossyFrequent struct {
	tallies
	share  float64 // of all events, that a key needs for its events to enter
	bucket int64
}

func newLossyFrequent(p *window.Params) (window.Window, error) {
	support := p.Float("support threshold")
	bound := support / 10
	if p.Peek().Exists() {
		bound = p.Float("error bound")
	}
	if support <= 0 || support > 1 || bound < 1e-15 || bound > 1 {
		return nil, errors.New("the support threshold and the error bound must be above 0 and at most 1")
	}
	return lossyFrequent{readTallies(p), support - bound, int64(math.Ceil(1 / bound))}, nil
}

func (w lossyFrequent) Process(s *window.Step, e window.Event) error {
	seen := s.Slot(0)
	if !s.Resumed() {
		key := window.KeyOf(e, w.keys...)
		t, known := w.get(s, key)
		if !known {
			t.level = *seen / w.bucket
		}
		*seen++
		w.raise(s, key, t, e, float64(t.count+1) >= w.share*float64(*seen))
	}
	if *seen%w.bucket == 0 {
		w.dropLevel(s, *seen/w.bucket)
	}
	return nil
}
