package wire

import (
	"maps"
	"slices"

	"github.com/grainmill/grainmill/internal/value"
)

// Event is one entry of a topic. Times are in Unix milliseconds.
type Event struct {
	Key     string
	Payload value.Value
	Headers Headers
	ID      string // its idempotency key, if it has one
	Expired bool

	// At is the time in the log. It is encoded only if HasAt; other events have their block's time.
	At    int64
	HasAt bool
	// Time is a time of the event's own, such as a query row's. Without HasTime it equals At.
	Time    int64
	HasTime bool
}

const (
	eventExpired = 1 << iota
	eventAt
	eventTime
	eventHeaders
	eventID
)

// AppendEvent appends e. Events laid end to end are called packed.
func AppendEvent(b []byte, e *Event) []byte {
	flags := flag(e.Expired, eventExpired) | flag(e.HasAt, eventAt) | flag(e.HasTime, eventTime) |
		flag(e.Headers != "", eventHeaders) | flag(e.ID != "", eventID)
	b = AppendString(append(b, flags), e.Key)
	if e.HasAt {
		b = AppendFixed(b, uint64(e.At))
	}
	if e.HasTime {
		b = AppendFixed(b, uint64(e.Time))
	}
	if e.Headers != "" {
		b = AppendString(b, string(e.Headers))
	}
	if e.ID != "" {
		b = AppendString(b, e.ID)
	}
	return AppendValue(b, e.Payload)
}

// Event reads a trusted event.
func (r *Reader) Event(e *Event) { e.Payload = value.Load(r.eventFields(e)) }

// CheckedEvent reads an event that came from outside. If only its payload is bad, the error says why
// and the reader can go on.
func (r *Reader) CheckedEvent(e *Event) error {
	payload := r.eventFields(e)
	headers := NewReader(string(e.Headers))
	for headers.More() {
		headers.Text()
		headers.Text()
	}
	if r.failed || headers.failed {
		r.Fail()
		return ErrMalformed
	}
	if err := value.Check(payload); err != nil {
		return err
	}
	e.Payload = value.Load(payload)
	return nil
}

func (r *Reader) eventFields(e *Event) (payload string) {
	flags := r.Byte()
	*e = Event{Key: r.Text(), Expired: flags&eventExpired != 0, HasAt: flags&eventAt != 0, HasTime: flags&eventTime != 0}
	if e.HasAt {
		e.At = r.Time()
	}
	if e.HasTime {
		e.Time = r.Time()
	}
	if flags&eventHeaders != 0 {
		e.Headers = Headers(r.Text())
	}
	if flags&eventID != 0 {
		e.ID = r.Text()
	}
	return r.Text()
}

// DrawnID starts an idempotency key that was drawn for one request, and so never comes with another body.
// No text starts with it.
const DrawnID = "\xff"

// Headers is an encoded set of names and values.
type Headers string

// MakeHeaders encodes m, in the order of its names so that equal maps give equal bytes.
func MakeHeaders(m map[string]string) Headers {
	if len(m) == 0 {
		return ""
	}
	var b []byte
	for _, name := range slices.Sorted(maps.Keys(m)) {
		b = AppendString(AppendString(b, name), m[name])
	}
	return Headers(View(b))
}

// Map decodes h. It is nil if there are no headers.
func (h Headers) Map() map[string]string {
	if h == "" {
		return nil
	}
	m := map[string]string{}
	for r := NewReader(string(h)); r.More(); {
		name := r.Text()
		m[name] = r.Text()
	}
	return m
}
