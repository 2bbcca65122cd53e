package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

const (
	// linger is how long async events wait for company, when nothing else makes their batch due.
	linger = 2 * time.Millisecond
	// maxEventErrors bounds the refusals that a topic keeps for Flush. The rest are only counted.
	maxEventErrors = 100
)

// batch is one append request. Its topic's mutex guards it until the sender takes it; after that, only
// waiting, async and events.
type batch struct {
	id     []byte
	packed []byte
	buffer *[]byte // where packed came from
	events int
	due    bool

	calls   []*appendCall // in order; the events that belong to none are async
	waiting int           // calls whose context has not ended
	async   int

	ctx      context.Context
	cancel   context.CancelFunc
	done     chan struct{}
	appended Appended
}

// appendCall is the part of a batch that one synchronous call gave.
type appendCall struct {
	first, events int
	err           error
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func recycle(buffer *[]byte, grown []byte) {
	if cap(grown) <= 2*api.BatchBytes {
		*buffer = grown
		buffers.Put(buffer)
	}
}

func (t *Topic) newBatch() *batch {
	b := &batch{buffer: buffers.Get().(*[]byte), done: make(chan struct{})}
	b.packed = (*b.buffer)[:0]
	b.ctx, b.cancel = context.WithCancel(t.client.life)
	return b
}

// sendQueue sends batches until the queue is empty.
func (t *Topic) sendQueue() {
	for more := true; more; {
		b := t.takeFirst()
		t.send(b)
		b.cancel()
		recycle(b.buffer, b.packed)

		t.mu.Lock()
		t.queue = slices.Delete(t.queue, 0, 1)
		more = len(t.queue) > 0
		t.mu.Unlock()
		close(b.done)
	}
}

// takeFirst waits until the first batch is due, and closes it to more events.
func (t *Topic) takeFirst() *batch {
	t.mu.Lock()
	defer t.mu.Unlock()
	b := t.queue[0]
	if !b.due {
		for late, expired := time.After(linger), false; !b.due && !expired; {
			t.mu.Unlock()
			select {
			case <-t.hurry:
			case <-late:
				expired = true
			}
			t.mu.Lock()
		}
	}
	if t.open == b {
		t.open = nil
	}
	return b
}

// send stores a batch. If the server refuses some events, it sends the others again without them, under the
// same id: should an earlier attempt have been stored after all, that is a conflict and no duplicate.
func (t *Topic) send(b *batch) {
	if b.id == nil {
		b.id = t.client.newID()
	}
	calls, async := slices.Clone(b.calls), b.async
	for len(b.packed) > 0 {
		response, err := retry(b.ctx, t.client, t.client.rpc.Append, &pb.AppendRequest{App: t.app, Topic: t.name, Id: b.id, Packed: b.packed})
		if err == nil {
			b.appended = api.DecodeAppended(response)
			return
		}
		if refusal, ok := errors.AsType[*Error](err); ok && len(refusal.Events) > 0 {
			before := len(b.packed)
			if calls, async = t.dropRefused(b, calls, refusal); len(b.packed) < before {
				continue
			}
		}
		if errors.Is(err, context.Canceled) && t.client.life.Err() != nil {
			err = ErrClosed
		}
		for _, call := range calls {
			call.err = err
		}
		if async > 0 {
			t.mu.Lock()
			t.failed, t.lost = t.failed+async, err
			t.mu.Unlock()
		}
		return
	}
}

// dropRefused takes out of b each refused async event, and all events of each call that has a refused one.
// It returns the calls and the number of async events that are left.
func (t *Topic) dropRefused(b *batch, calls []*appendCall, refusal *Error) (left []*appendCall, async int) {
	class, reasons := fault.ClassOf(refusal), map[int]string{}
	for _, bad := range refusal.Events {
		reasons[bad.Index] = bad.Reason
	}
	var kept []byte
	var event wire.Event
	reader := wire.NewReader(wire.View(b.packed))
	for index, keptEvents := 0, 0; reader.More(); {
		start, call := reader.Rest(), (*appendCall)(nil)
		events := 1
		if len(calls) > 0 && calls[0].first == index {
			call, calls, events = calls[0], calls[1:], calls[0].events
		}
		var bad []BadEvent
		for i := range events {
			reader.Event(&event)
			if reason, ok := reasons[index+i]; ok {
				bad = append(bad, BadEvent{Index: i, Reason: reason})
			}
		}
		index += events
		switch {
		case bad != nil && call != nil:
			call.err = api.NewError(class, fmt.Sprintf("event %d: %s", bad[0].Index, bad[0].Reason), bad...)
			continue
		case bad != nil:
			t.noteRefused(&event, api.NewError(class, bad[0].Reason))
			continue
		case call != nil:
			call.first, left = keptEvents, append(left, call)
		default:
			async++
		}
		kept = append(kept, start[:len(start)-len(reader.Rest())]...)
		keptEvents += events
	}
	b.packed = kept
	return left, async
}

func (t *Topic) noteRefused(e *wire.Event, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed++; len(t.refused) < maxEventErrors {
		headers := wire.Headers(strings.Clone(string(e.Headers)))
		event := Event{Key: strings.Clone(e.Key), Payload: value.Clone(e.Payload), Headers: headers.Map(), ID: strings.Clone(e.ID)}
		t.refused = append(t.refused, &EventError{Event: event, Err: err})
	}
}
