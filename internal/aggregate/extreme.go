package aggregate

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// ranking maps numbers to ranks such that the wanted extreme has the least.
type ranking struct {
	t    schema.Type
	flip uint64
}

func (k ranking) rank(v value.Value) uint64     { return schema.Rank(v) ^ k.flip }
func (k ranking) value(rank uint64) value.Value { return k.t.FromRank(rank ^ k.flip) }

func newExtreme(name string, t schema.Type, order Order) Func {
	f := Func{Result: t, forever: strings.HasSuffix(name, "forever")}
	k := ranking{t: t}
	if strings.HasPrefix(name, "max") {
		k.flip = ^k.flip
	}
	switch {
	case f.forever || order == AllAtOnce:
		f.make = func(place) accumulator { return &least{ranking: k} }
	case order == OldestFirst:
		f.Stores, f.make = true, func(p place) accumulator { return &candidates{ranking: k, place: p} }
	default:
		f.Stores, f.make = true, func(p place) accumulator { return &multiset{least{ranking: k}, p} }
	}
	return f
}

// least is the extreme of values that leave all at once, or never.
type least struct {
	ranking
	counter
	best uint64
}

func (l *least) change(v value.Value, sign int64) {
	if rank := l.rank(v); sign > 0 && (l.n == 0 || rank < l.best) {
		l.best = rank
	}
	l.n += sign
}

func (l *least) result() value.Value {
	if l.n == 0 {
		return value.Value{}
	}
	return l.value(l.best)
}

func (l *least) load(r *wire.Reader)    { l.counter.load(r); l.best = r.Fixed() }
func (l *least) append(b []byte) []byte { return wire.AppendFixed(l.counter.append(b), l.best) }

// multiset is the extreme of values that leave in any order. The Store counts the copies of each.
type multiset struct {
	least
	place
}

func (m *multiset) change(v value.Value, sign int64) {
	m.least.change(v, sign)
	rank := m.rank(v)
	key := binary.BigEndian.AppendUint64(m.prefix(), rank)
	if m.count(key, sign) > 0 || rank != m.best || m.n == 0 {
		return
	}
	for next := range m.group.store.Range(wire.View(key), "") {
		m.best = binary.BigEndian.Uint64(wire.Bytes(next[len(next)-8:]))
		break
	}
}

// chunk is the number of ranks in one entry of the Store.
const chunk = 16

// candidates is the extreme of values that leave oldest first: a queue, in ascending order, of the values
// that no later one has beaten. Equal values all stay, so one can leave without taking the others.
//
// The queue is short unless the input keeps getting worse. Its two ends are in the group's own state, and
// only a long middle goes to the Store, in the chunks numbered from first up to end.
type candidates struct {
	ranking
	place
	front, back []uint64 // front is empty only if there are no chunks
	first, end  uint64
}

func (c *candidates) change(v value.Value, sign int64) {
	rank := c.rank(v)
	if sign < 0 {
		c.leave(rank)
		return
	}
	for c.refillBack() && c.back[len(c.back)-1] > rank {
		c.back = c.back[:len(c.back)-1]
	}
	if c.back = append(c.back, rank); len(c.back) < 2*chunk {
		return
	}
	if len(c.front) == 0 {
		c.front = append(c.front, c.back[:chunk]...)
	} else {
		c.group.store.Put(c.key(c.end), value.Bytes(appendRanks(nil, c.back[:chunk])))
		c.end++
	}
	c.back = slices.Delete(c.back, 0, chunk)
}

// refillBack makes back hold the queue's last value, and reports whether there is one.
func (c *candidates) refillBack() bool {
	switch {
	case len(c.back) > 0:
	case c.first < c.end:
		c.end--
		c.back = c.take(c.back, c.end)
	default:
		c.front, c.back = c.back, c.front
	}
	return len(c.back) > 0
}

func (c *candidates) leave(rank uint64) {
	if oldest := c.oldest(); (*oldest)[0] == rank {
		*oldest = slices.Delete(*oldest, 0, 1)
	}
	if len(c.front) == 0 && c.first < c.end {
		c.front = c.take(c.front, c.first)
		c.first++
	}
}

func (c *candidates) oldest() *[]uint64 {
	if len(c.front) > 0 {
		return &c.front
	}
	return &c.back
}

func (c *candidates) result() value.Value {
	if oldest := *c.oldest(); len(oldest) > 0 {
		return c.value(oldest[0])
	}
	return value.Value{}
}

func (c *candidates) key(n uint64) string {
	return wire.View(binary.BigEndian.AppendUint64(c.prefix(), n))
}

func (c *candidates) take(into []uint64, n uint64) []uint64 {
	key := c.key(n)
	r := wire.NewReader(value.Raw(c.group.store.Get(key)))
	c.group.store.Delete(key)
	return loadRanks(into, &r)
}

func (c *candidates) load(r *wire.Reader) {
	c.first, c.end = r.Uint(), r.Uint()
	c.front, c.back = loadRanks(c.front, r), loadRanks(c.back, r)
}

func (c *candidates) append(b []byte) []byte {
	return appendRanks(appendRanks(wire.AppendUint(wire.AppendUint(b, c.first), c.end), c.front), c.back)
}

// Ranks ascend, so each is stored as its distance from the one before, starting from that of zero.
const middleRank = 1 << 63

func loadRanks(into []uint64, r *wire.Reader) []uint64 {
	into = into[:0]
	rank := uint64(middleRank)
	for range r.Int() {
		rank += r.Uint()
		into = append(into, rank)
	}
	return into
}

func appendRanks(b []byte, ranks []uint64) []byte {
	b = wire.AppendUint(b, uint64(len(ranks)))
	last := uint64(middleRank)
	for _, rank := range ranks {
		b, last = wire.AppendUint(b, rank-last), rank
	}
	return b
}
