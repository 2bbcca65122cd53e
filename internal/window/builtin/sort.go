package builtin

import (
	"encoding/binary"
	"errors"
	"iter"
	"strings"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/window"
)

// sorted keeps the events that sort first. Its map is in the reverse order, so the next to leave is first.
type sorted struct {
	most   int
	fields []sortField
}

type sortField struct {
	window.Field
	descending bool
}

func newSort(p *window.Params) (window.Window, error) {
	w := sorted{most: p.Count("length")}
	for more := true; more; more = p.More() {
		field := sortField{Field: p.Field("sort field")}
		if p.Peek().Exists() {
			order := strings.ToLower(p.Text("order"))
			if field.descending = order == "desc"; !field.descending && order != "asc" {
				return nil, errors.New("the order must be 'asc' or 'desc'")
			}
		}
		w.fields = append(w.fields, field)
	}
	return w, nil
}

// key puts a null last in either direction, and among equals the newest event.
func (w sorted) key(e window.Event, number int64) []byte {
	b := make([]byte, 0, 48)
	for _, f := range w.fields {
		v := f.Of(e)
		if !v.Exists() {
			b = append(b, 0)
			continue
		}
		start := len(b) + 1
		b = schema.AppendOrder(append(b, 1), v)
		for i := start; i < len(b) && !f.descending; i++ {
			b[i] = ^b[i]
		}
	}
	return binary.BigEndian.AppendUint64(b, ^uint64(number))
}

func (w sorted) Check(e window.Event) error {
	return limit.Check("what the window sorts by", len(w.key(e, 0)), limit.MapKey)
}

func (w sorted) Process(s *window.Step, e window.Event) error {
	events, number := s.Map(mapEvents), s.Slot(0)
	*number++
	events.Put(string(w.key(e, *number)), e.Value())
	if s.Enter(e); events.Len() <= w.most {
		return nil
	}
	for key, v := range events.Range("", "") {
		events.Delete(key)
		last, _ := window.EventOf(v)
		s.Expire(last)
		break
	}
	return nil
}

func (sorted) Find(s *window.Step) iter.Seq[window.Event] { return stored(s, mapEvents) }
