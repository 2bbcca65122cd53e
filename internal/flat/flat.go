// Package flat is a map of strings for millions of small entries. A Go map of that size gives the collector
// millions of pointers to follow, and costs three cache misses for a lookup. This one has no pointers, and costs two.
package flat

import (
	"encoding/binary"
	"hash/maphash"
	"iter"

	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// Map holds copies of keys of up to 64 KiB and of their values, in at most 2 GiB. The strings that it returns
// are valid until it is next changed. Space comes back only on Reset. The zero Map is empty.
type Map struct {
	slots  []uint64 // probed in a line: a hash, then a Ref; 0 if free
	blocks [][]byte // entries, end to end
	used   int      // slots
	bytes  int      // of entries
}

// Ref locates an entry: its block counted from 1, then its offset.
type Ref uint32

// An entry is the length of its key (2 bytes), the room for its value (4), the value's length (4), the key and the room.
const (
	header     = 10
	gone       = 1<<32 - 1 // as a value's length
	blockBytes = 1 << 16
	leastSlots = 16
)

var seed = maphash.MakeSeed()

func hash(key string) uint32 { return uint32(maphash.String(seed, key)) }

type entry []byte

func (e entry) keyEnd() int  { return header + int(binary.LittleEndian.Uint16(e)) }
func (e entry) room() int    { return int(binary.LittleEndian.Uint32(e[2:])) }
func (e entry) size() uint32 { return binary.LittleEndian.Uint32(e[6:]) }
func (e entry) key() string  { return wire.View(e[header:e.keyEnd()]) }
func (e entry) remove()      { binary.LittleEndian.PutUint32(e[6:], gone) }

func (e entry) value() string { return wire.View(e[e.keyEnd():][:e.size()]) }

func (e entry) set(value string) {
	binary.LittleEndian.PutUint32(e[6:], uint32(len(value)))
	copy(e[e.keyEnd():], value)
}

func (m *Map) entry(r Ref) entry { return m.blocks[r>>16-1][r&(blockBytes-1):] }

// find returns the key's slot and its entry, or else a free slot and nil.
func (m *Map) find(key string, h uint32) (*uint64, entry) {
	if m.slots == nil {
		return nil, nil
	}
	for i, mask := h, uint32(len(m.slots)-1); ; i++ {
		slot := &m.slots[i&mask]
		if *slot == 0 {
			return slot, nil
		}
		if uint32(*slot>>32) == h {
			if e := m.entry(Ref(*slot)); e.key() == key {
				return slot, e
			}
		}
	}
}

// Get returns a key's value.
func (m *Map) Get(key string) (value string, ok bool) {
	if _, e := m.find(key, hash(key)); e != nil && e.size() != gone {
		return e.value(), true
	}
	return "", false
}

// Delete removes a key.
func (m *Map) Delete(key string) {
	if _, e := m.find(key, hash(key)); e != nil {
		e.remove()
	}
}

// Put sets a key's value.
func (m *Map) Put(key, value string) {
	if 4*m.used >= 3*len(m.slots) {
		m.grow()
	}
	h, room := hash(key), len(value)
	slot, e := m.find(key, h)
	switch {
	case e == nil:
		m.used++
	case len(value) <= e.room():
		e.set(value)
		return
	default:
		e.remove()
		room += room / 2 // so what a growing value leaves behind is bounded by its size
	}
	*slot = uint64(h)<<32 | uint64(m.add(key, value, room))
}

func (m *Map) add(key, value string, room int) Ref {
	size, last := header+len(key)+room, len(m.blocks)-1
	switch {
	case last < 0: // a small map stays small
		m.blocks, last = append(m.blocks, nil), 0
	case len(m.blocks[last])+size > blockBytes:
		m.blocks, last = append(m.blocks, make([]byte, 0, max(size, blockBytes))), last+1
	}
	start := len(m.blocks[last])
	m.blocks[last] = append(m.blocks[last], make([]byte, size)...)
	m.bytes += size
	e := entry(m.blocks[last][start:])
	binary.LittleEndian.PutUint16(e, uint16(len(key)))
	binary.LittleEndian.PutUint32(e[2:], uint32(room))
	copy(e[header:], key)
	e.set(value)
	return Ref((last+1)<<16 | start)
}

func (m *Map) grow() {
	old := m.slots
	m.slots = make([]uint64, max(2*len(old), leastSlots))
	mask := uint32(len(m.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := uint32(slot >> 32)
		for m.slots[i&mask] != 0 {
			i++
		}
		m.slots[i&mask] = slot
	}
}

// Warm brings the memory of up to warm.Few keys that are about to be used into the processor's cache.
func (m *Map) Warm(keys []string) {
	if len(m.slots) < 1<<14 {
		return
	}
	var (
		hashes [warm.Few]uint32
		sum    uint64
	)
	mask := uint32(len(m.slots) - 1)
	for i, key := range keys {
		hashes[i] = hash(key)
	}
	for _, h := range hashes[:len(keys)] {
		sum += m.slots[h&mask]
	}
	var refs [warm.Few]Ref
	found := refs[:0]
	for _, h := range hashes[:len(keys)] {
		for i := h; m.slots[i&mask] != 0; i++ {
			if slot := m.slots[i&mask]; uint32(slot>>32) == h {
				found = append(found, Ref(slot))
				break
			}
		}
	}
	warm.Keep(sum)
	m.WarmRefs(found)
}

// WarmRefs is Warm for entries that have been located.
func (m *Map) WarmRefs(refs []Ref) {
	var sum byte
	for _, r := range refs {
		e := m.entry(r)
		sum += e[0] + e[min(len(e)-1, 32)]
	}
	warm.Keep(uint64(sum))
}

// Keys yields each key with the place of its entry.
func (m *Map) Keys() iter.Seq2[Ref, string] {
	return func(yield func(Ref, string) bool) {
		for i, block := range m.blocks {
			for start := 0; start < len(block); {
				e := entry(block[start:])
				if e.size() != gone && !yield(Ref((i+1)<<16|start), e.key()) {
					return
				}
				start += e.keyEnd() + e.room()
			}
		}
	}
}

// At returns an entry that Keys gave.
func (m *Map) At(r Ref) (key, value string) {
	e := m.entry(r)
	return e.key(), e.value()
}

// Len returns the number of keys, counting deleted ones.
func (m *Map) Len() int { return m.used }

// Bytes returns about how much memory the entries take.
func (m *Map) Bytes() int { return m.bytes + 16*m.used }

// Reset empties the map, and keeps room for as many keys as it had.
func (m *Map) Reset() {
	if len(m.slots) > leastSlots && 8*m.used < len(m.slots) {
		m.slots = nil
	}
	clear(m.slots)
	var first [][]byte
	if len(m.blocks) == 1 && cap(m.blocks[0]) <= 1<<10 {
		first, m.blocks[0] = m.blocks, m.blocks[0][:0]
	}
	m.blocks, m.used, m.bytes = first, 0, 0
}
