package api

import (
	"runtime"
	"sync"
)

// Outbox gathers items from many goroutines for one that sends them, so that items which come while a
// message is being sent share the next.
type Outbox[T any] struct {
	ready chan struct{}

	mu    sync.Mutex
	items []T
	sizes []int
}

// NewOutbox makes an empty outbox.
func NewOutbox[T any]() *Outbox[T] { return &Outbox[T]{ready: make(chan struct{}, 1)} }

// Put adds an item of about size bytes. It never blocks.
func (o *Outbox[T]) Put(item T, size int) {
	o.mu.Lock()
	o.items, o.sizes = append(o.items, item), append(o.sizes, size)
	o.mu.Unlock()
	select {
	case o.ready <- struct{}{}:
	default:
	}
}

// Take waits for the items of the next message, and returns them with their size. Once done is closed, it
// waits no more.
func (o *Outbox[T]) Take(done <-chan struct{}) (items []T, size int) {
	for {
		if items, size = o.take(); len(items) > 0 {
			return items, size
		}
		select {
		case <-o.ready:
			runtime.Gosched() // goroutines that were woken together get to add their items
		case <-done:
			return o.take()
		}
	}
}

func (o *Outbox[T]) take() (items []T, size int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	n := 0
	for ; n < len(o.items) && size < BatchBytes; n++ {
		size += o.sizes[n]
	}
	items = o.items[:n:n]
	if n == len(o.items) {
		o.items, o.sizes = nil, o.sizes[:0]
	} else {
		o.items, o.sizes = o.items[n:], o.sizes[n:]
	}
	return items, size
}
