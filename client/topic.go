package client

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Event is an event to append.
type Event struct {
	Key     string
	Payload Value
	Headers map[string]string
	// ID is an optional idempotency key: for 24 hours the topic takes no second event with it. The SDK's
	// own retries need none; it guards against a program that is run again.
	ID string
}

// Appended counts the events of an append:
//
//	Accepted int
//	Repeated int // stored before, under the same idempotency key
type Appended = api.Appended

// maxQueued bounds the batches that a topic holds, and so its memory.
const maxQueued = 4

// Topic appends to and reads a topic. Events are stored in the order of the calls that gave them, because
// one batch is in flight at a time while the next ones fill.
type Topic struct {
	client    *Client
	app, name string
	hurry     chan struct{} // tells the sender that the first batch is due

	mu      sync.Mutex
	queue   []*batch // while it has any, a sender is running
	open    *batch   // the last in the queue, if it still takes events
	closed  bool
	lost    error   // why a whole batch of async events failed, since the last Flush
	refused []error // the first async events that were refused, since the last Flush
	failed  int     // all async events that failed, since the last Flush
}

// Topic returns the handle of a topic, the same each time.
func (c *Client) Topic(app, name string) *Topic {
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.topics[[2]string{app, name}]
	if t == nil {
		t = &Topic{client: c, app: app, name: name, hurry: make(chan struct{}, 1), closed: c.closed}
		if !c.closed {
			c.topics[[2]string{app, name}] = t
		}
	}
	return t
}

// AppendAsync queues an event, and waits only if the queue is full. [Topic.Flush] and [Client.Close] report
// what became of it. If a whole batch fails, AppendAsync returns that error until the next Flush.
func (t *Topic) AppendAsync(ctx context.Context, e Event) error {
	event := e.encodable()
	size := sizeOf(&event)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.lost != nil {
		return t.lost
	}
	b := t.open
	if b == nil || len(b.packed)+size > api.BatchBytes {
		var err error
		if b, err = t.batchFor(ctx, size, false); err != nil {
			return err
		}
	}
	b.packed = wire.AppendEvent(b.packed, &event)
	b.events++
	b.async++
	return nil
}

// Append stores all of the events, or none, and returns once they are on disk. Concurrent calls share
// batches. Together the events may take up 16 MiB.
func (t *Topic) Append(ctx context.Context, events ...Event) error {
	_, err := t.appendAndWait(ctx, events, nil)
	return err
}

// AppendBatch is Append as a request of its own, which lets it count the repeated events. If id is not
// empty, it is an idempotency key for the whole batch.
func (t *Topic) AppendBatch(ctx context.Context, id string, events []Event) (Appended, error) {
	return t.appendAndWait(ctx, events, t.client.idOr(id))
}

// appendAndWait gives the events a batch of their own if id is set.
func (t *Topic) appendAndWait(ctx context.Context, events []Event, id []byte) (Appended, error) {
	if err := ctx.Err(); err != nil || len(events) == 0 {
		return Appended{}, err
	}
	buffer := buffers.Get().(*[]byte)
	packed := (*buffer)[:0]
	for i := range events {
		event := events[i].encodable()
		packed = wire.AppendEvent(packed, &event)
	}

	t.mu.Lock()
	b, err := t.batchFor(ctx, len(packed), id != nil)
	if err != nil {
		t.mu.Unlock()
		return Appended{}, err
	}
	call := &appendCall{first: b.events, events: len(events)}
	b.packed = append(b.packed, packed...)
	b.events += len(events)
	b.calls = append(b.calls, call)
	b.waiting++
	if id != nil {
		b.id, t.open = id, nil
	}
	t.makeDue(b)
	t.mu.Unlock()
	recycle(buffer, packed)

	select {
	case <-b.done:
		return b.appended, call.err
	case <-ctx.Done():
		t.leave(b)
		return Appended{}, ctx.Err()
	}
}

// batchFor returns a batch with room for size bytes. It is called with t.mu held, and lets go of it to wait.
func (t *Topic) batchFor(ctx context.Context, size int, own bool) (*batch, error) {
	if err := limit.Check("the append", size, limit.Batch); err != nil {
		return nil, api.NewError(fault.Invalid, err.Error())
	}
	for !t.closed {
		if b := t.open; b != nil {
			if !own && len(b.packed)+size <= api.BatchBytes {
				return b, nil
			}
			t.makeDue(b)
			t.open = nil
		}
		if len(t.queue) < maxQueued {
			t.open = t.newBatch()
			if t.queue = append(t.queue, t.open); len(t.queue) == 1 {
				go t.sendQueue()
			}
			return t.open, nil
		}
		if err := t.await(ctx, t.queue[0]); err != nil {
			return nil, err
		}
	}
	return nil, ErrClosed
}

// await lets go of t.mu until b is done.
func (t *Topic) await(ctx context.Context, b *batch) error {
	t.mu.Unlock()
	defer t.mu.Lock()
	select {
	case <-b.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *Topic) makeDue(b *batch) {
	b.due = true
	select {
	case t.hurry <- struct{}{}:
	default:
	}
}

// leave ends the retries of a batch that nobody wants any more.
func (t *Topic) leave(b *batch) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if b.waiting--; b.waiting == 0 && b.async == 0 {
		b.cancel()
		if t.open == b {
			t.open = nil
		}
	}
}

// Flush waits until every event queued so far is on disk or has failed, and reports the failures of
// [Topic.AppendAsync] since the last Flush. The error holds an [EventError] for each of the first refusals.
func (t *Topic) Flush(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	var errs []error
	if len(t.queue) > 0 {
		last := t.queue[len(t.queue)-1]
		t.makeDue(last)
		if err := t.await(ctx, last); err != nil {
			events := 0
			for _, b := range t.queue {
				events += b.events
			}
			errs = append(errs, fmt.Errorf("topic %s: %s not yet acknowledged: %w", t.name, plural.Of(events, "event"), err))
		}
	}
	if t.failed > 0 {
		errs = append(errs, fmt.Errorf("topic %s: %s failed: %w", t.name, plural.Of(t.failed, "event"), errors.Join(append(t.refused, t.lost)...)))
		t.failed, t.refused, t.lost = 0, nil, nil
	}
	return errors.Join(errs...)
}

func (t *Topic) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open != nil {
		t.makeDue(t.open)
	}
	t.closed, t.open = true, nil
}

func (e *Event) encodable() wire.Event {
	return wire.Event{Key: e.Key, Payload: e.Payload, Headers: wire.MakeHeaders(e.Headers), ID: e.ID}
}

// sizeOf is at least the encoded size of e.
func sizeOf(e *wire.Event) int {
	const flagsAndLengths = 1 + 4*5
	return flagsAndLengths + len(e.Key) + value.Size(e.Payload) + len(e.Headers) + len(e.ID)
}
