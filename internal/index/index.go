// Package index finds things by a name that they hold themselves. A lookup reads one slot and the thing, where a Go
// map would also read a control word and a copy of the name, and each read may be a cache miss.
package index

import (
	"hash/maphash"
	"iter"

	"github.com/grainmill/grainmill/internal/warm"
)

// Named is a pointer to something whose name does not change while it is in an index.
type Named interface {
	comparable
	IndexName() string
}

// Index is a hash table that is probed in a line. The zero Index is empty.
type Index[T Named] struct {
	slots []slot[T]
	count int
	hand  uint64
}

type slot[T Named] struct {
	hash  uint64 // 0 if the slot is free
	thing T
}

const leastSlots = 4

var seed = maphash.MakeSeed()

func hash(name string) uint64 { return maphash.String(seed, name) | 1<<63 }

func (x *Index[T]) mask() uint64 { return uint64(len(x.slots) - 1) }

// Len returns the number of things.
func (x *Index[T]) Len() int { return x.count }

// Find returns the thing of that name, or nil.
func (x *Index[T]) Find(name string) (none T) {
	if x.count == 0 {
		return none
	}
	h, mask := hash(name), x.mask()
	for i := h; ; i++ {
		if s := &x.slots[i&mask]; s.hash == 0 || s.hash == h && s.thing.IndexName() == name {
			return s.thing
		}
	}
}

// Guess puts in found the things that very likely have these names, and does not read them. It lets a caller warm
// many at once.
func (x *Index[T]) Guess(found []T, names []string) []T {
	if x.count == 0 {
		return found
	}
	var few [warm.Few]uint64
	hashes, mask, sum := few[:0], x.mask(), uint64(0)
	for _, name := range names {
		hashes = append(hashes, hash(name))
	}
	for _, h := range hashes {
		sum += x.slots[h&mask].hash
	}
	warm.Keep(sum)
	for _, h := range hashes {
		for i := h; x.slots[i&mask].hash != 0; i++ {
			if s := &x.slots[i&mask]; s.hash == h {
				found = append(found, s.thing)
				break
			}
		}
	}
	return found
}

// Add adds a thing whose name is not in the index.
func (x *Index[T]) Add(thing T) {
	if x.count++; 4*x.count > 3*len(x.slots) {
		x.resize(max(2*len(x.slots), leastSlots))
	}
	x.place(slot[T]{hash(thing.IndexName()), thing})
}

func (x *Index[T]) place(s slot[T]) {
	i, mask := s.hash, x.mask()
	for x.slots[i&mask].hash != 0 {
		i++
	}
	x.slots[i&mask] = s
}

func (x *Index[T]) resize(size int) {
	old := x.slots
	x.slots = make([]slot[T], size)
	for _, s := range old {
		if s.hash != 0 {
			x.place(s)
		}
	}
}

// Remove removes a thing that is in the index.
func (x *Index[T]) Remove(thing T) {
	mask := x.mask()
	gap := hash(thing.IndexName()) & mask
	for x.slots[gap].thing != thing {
		gap = (gap + 1) & mask
	}
	// Move back each later slot of the run that a probe would no longer reach.
	for i := (gap + 1) & mask; x.slots[i].hash != 0; i = (i + 1) & mask {
		if (i-x.slots[i].hash)&mask >= (i-gap)&mask {
			x.slots[gap], gap = x.slots[i], i
		}
	}
	x.slots[gap] = slot[T]{}
	x.count--
}

// Shrink gives back the room that removals have left.
func (x *Index[T]) Shrink() {
	size := len(x.slots)
	for size > leastSlots && 4*x.count < size {
		size /= 2
	}
	if size < len(x.slots) {
		x.resize(size)
	}
}

// Sweep visits the things in the next n slots, going on where the last sweep ended. Visit may remove its thing. A
// sweep of Slots slots visits each thing, but a removal elsewhere may cause one to be missed or visited twice.
func (x *Index[T]) Sweep(n int, visit func(T)) {
	for ; n > 0 && x.count > 0; n-- {
		x.hand = (x.hand - 1) & x.mask() // downwards, so that what a removal moves has been visited
		if s := x.slots[x.hand]; s.hash != 0 {
			visit(s.thing)
		}
	}
}

// Slots returns the size of the table.
func (x *Index[T]) Slots() int { return len(x.slots) }

// All yields every thing. The loop must not change the index.
func (x *Index[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, s := range x.slots {
			if s.hash != 0 && !yield(s.thing) {
				return
			}
		}
	}
}
