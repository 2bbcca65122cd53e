package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/plural"
)

// grace is how long an interrupted pump waits to learn the outcome of the batch in flight.
const grace = 5 * time.Second

// Store stores all of the items, or none.
type Store func(ctx context.Context, items []Item) error

// Stopped says where a pump stopped. The records that are stored are always the first of the file.
type Stopped struct {
	Stored   int // with the skipped ones
	LastLine int // where the last stored record begins
	Unknown  int // the records after those, whose outcome is unknown
	Err      error
}

func (s *Stopped) Unwrap() error { return s.Err }

func (s *Stopped) Error() string {
	first, are := fmt.Sprintf("the first %d records", s.Stored), "are"
	if s.Stored == 1 {
		first, are = "the first record", "is"
	}
	var stored string
	switch {
	case s.Stored == 0 && s.Unknown == 0:
		stored = "nothing was stored"
	case s.Stored == 0:
		stored = fmt.Sprintf("%s at the start may be stored, and no later one is", plural.Of(s.Unknown, "record"))
	case s.Unknown == 0:
		stored = fmt.Sprintf("%s (through line %d) %s stored, and no later one is", first, s.LastLine, are)
	default:
		stored = fmt.Sprintf("%s %s stored, %d more may be, and no later one is", first, are, s.Unknown)
	}
	return s.Err.Error() + "\n" + stored
}

// Pump stores a source's items in order, but for the first skip. It reads ahead while a batch is being stored,
// and never waits for a batch to fill. Its error is a *Stopped.
func Pump(ctx context.Context, next Source, skip int, store Store) error {
	storeCtx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	ahead := &readAhead{}
	ahead.changed.L = &ahead.mu
	defer ahead.stop(io.EOF)
	defer context.AfterFunc(ctx, func() {
		ahead.stop(errors.New("interrupted"))
		time.AfterFunc(grace, cancel)
	})()
	go ahead.fill(next)

	var at Stopped
	var batch []Item
	for {
		var end error
		batch, end = ahead.take(batch[:0])
		skipped := min(max(skip-at.Stored, 0), len(batch))
		at.pass(batch[:skipped])
		if err := at.store(storeCtx, batch[skipped:], store); err != nil {
			end = err
		}
		switch {
		case end == io.EOF && at.Stored < skip: //nolint:errorlint // a failed read may wrap io.EOF
			return fault.Invalid.Errorf("cannot skip %s: the input has only %d", plural.Of(skip, "record"), at.Stored)
		case end == io.EOF: //nolint:errorlint // as above
			return nil
		case end != nil:
			at.Err = end
			return &at
		}
	}
}

func (s *Stopped) pass(items []Item) {
	if len(items) > 0 {
		s.Stored, s.LastLine = s.Stored+len(items), items[len(items)-1].Line
	}
}

// store stores the items, or those before the first that the server refuses.
func (s *Stopped) store(ctx context.Context, items []Item, store Store) error {
	if len(items) == 0 {
		return nil
	}
	err := store(ctx, items)
	if refusal, ok := errors.AsType[*api.Error](err); ok && len(refusal.Events) > 0 {
		bad := refusal.Events[0]
		if err := s.store(ctx, items[:bad.Index], store); err != nil {
			return err
		}
		return fault.ClassOf(err).Errorf("line %d: %s", items[bad.Index].Line, bad.Reason)
	}
	if class := fault.ClassOf(err); err == nil {
		s.pass(items)
	} else if class == fault.Unavailable || class == fault.Internal {
		s.Unknown = len(items)
	}
	return err
}

// readAhead holds up to a batch of items between the goroutine that reads and the one that stores.
type readAhead struct {
	mu      sync.Mutex
	changed sync.Cond
	items   []Item
	size    int
	end     error
}

func (r *readAhead) fill(next Source) {
	for more := true; more; {
		item, err := next()
		r.mu.Lock()
		for r.end == nil && r.size >= api.BatchBytes {
			r.changed.Wait()
		}
		if r.end == nil {
			r.end = err
		}
		if more = r.end == nil; more {
			r.items, r.size = append(r.items, item), r.size+item.Size()
		}
		r.mu.Unlock()
		r.changed.Broadcast()
	}
}

// take swaps an empty slice for the items that have been read. The error says why no more will follow.
func (r *readAhead) take(empty []Item) ([]Item, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for len(r.items) == 0 && r.end == nil {
		r.changed.Wait()
	}
	items := r.items
	r.items, r.size = empty, 0
	r.changed.Broadcast()
	return items, r.end
}

func (r *readAhead) stop(why error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.end == nil {
		r.end = why
	}
	r.changed.Broadcast()
}
