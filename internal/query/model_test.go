package query_test

import (
	"cmp"
	"math"
	"slices"
)

// This file is the windows again, by brute force: whole slices in memory, and a clock that stops at every
// millisecond. It shares no code with the real ones.

// event has the fields of modelSchema.
type event struct {
	at, id int64
	key    string
	group  string
	v      *int64
	et     int64
}

const modelSchema = "p string, id long, key string, g string, v long, et long"

type signal struct {
	event
	time int64
	kind byte // C enters, X leaves, F leaves with no row, D has a row but never entered, R resets
}

// model is one partition's window.
type model struct {
	now     int64
	signals []signal
	held    []event // what find shows, in any order
	arrive  func(event)
	tick    func()
}

func (m *model) signal(kind byte, time int64, events ...event) {
	for _, e := range events {
		m.signals = append(m.signals, signal{e, cmp.Or(time, e.at), kind})
	}
}

func (m *model) enter(e event) {
	m.held = append(m.held, e)
	m.signal('C', 0, e)
}

// remove takes the events that match out of held, and returns them.
func (m *model) remove(match func(i int, e event) bool) (gone []event) {
	var kept []event
	for i, e := range m.held {
		if match(i, e) {
			gone = append(gone, e)
		} else {
			kept = append(kept, e)
		}
	}
	m.held = kept
	return gone
}

func (m *model) removeKey(key string) []event {
	return m.remove(func(_ int, e event) bool { return e.key == key })
}

func (m *model) removeAged(span int64) []event {
	return m.remove(func(_ int, e event) bool { return e.at+span == m.now })
}

// sliding is length, time and timeLength, and their unique forms. A zero sets no bound.
func (m *model) sliding(most int, span int64, unique bool) {
	m.arrive = func(e event) {
		if unique {
			m.signal('X', m.now, m.removeKey(e.key)...)
		}
		full := most > 0 && len(m.held) == most
		m.signal('X', m.now, m.remove(func(i int, _ event) bool { return full && i == 0 })...)
		m.enter(e)
	}
	if span > 0 {
		m.tick = func() { m.signal('X', m.now, m.removeAged(span)...) }
	}
}

func (m *model) externalTime(span int64) {
	m.arrive = func(e event) {
		m.signal('X', e.et, m.remove(func(_ int, old event) bool { return old.et+span <= e.et })...)
		m.enter(e)
	}
}

func (m *model) delay(span int64) {
	m.arrive = func(e event) { m.held = append(m.held, e) }
	m.tick = func() { m.signal('C', m.now, m.removeAged(span)...) }
}

// firsts is unique:deduplicate, or with no span, unique:first.
func (m *model) firsts(span int64) {
	m.arrive = func(e event) {
		if !slices.ContainsFunc(m.held, func(old event) bool { return old.key == e.key }) {
			m.enter(e)
		}
	}
	if span > 0 {
		m.tick = func() { m.removeAged(span + 1) }
	}
}

func (m *model) session(gap int64, keyed bool) {
	m.arrive = m.enter
	m.tick = func() {
		before := slices.Clone(m.held)
		for i, last := range before {
			same := func(e event) bool { return !keyed || e.key == last.key }
			if last.at+gap == m.now && !slices.ContainsFunc(before[i+1:], same) {
				m.signal('X', 0, m.remove(func(_ int, e event) bool { return same(e) })...)
			}
		}
	}
}

// sort orders by key, ascending, and then by v, descending.
func (m *model) sort(most int) {
	rank := func(e event) int64 {
		if e.v == nil {
			return math.MaxInt64
		}
		return -*e.v
	}
	m.arrive = func(e event) {
		m.enter(e)
		slices.SortStableFunc(m.held, func(a, b event) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(rank(a), rank(b))) })
		m.signal('X', m.now, m.remove(func(i int, _ event) bool { return i == most })...)
	}
}

// batch is the batch windows that flush by a count, or on a grid. With no start that is the first event.
func (m *model) batch(size int, span int64, start *int64, streaming, unique bool) {
	var shown []event
	flush := func() {
		if streaming {
			shown, m.held = m.held, nil
		}
		m.signal('X', m.now, shown...)
		m.signal('R', 0, event{})
		if unique {
			m.signal('C', m.now, m.held...)
		} else {
			m.signal('C', 0, m.held...)
		}
		shown, m.held = m.held, nil
	}
	m.arrive = func(e event) {
		if start = cmp.Or(start, &e.at); unique {
			m.removeKey(e.key)
		}
		if streaming {
			if size > 0 && len(m.held) == size {
				flush()
			}
			m.enter(e)
		} else if m.held = append(m.held, e); len(m.held) == size {
			flush()
		}
	}
	m.tick = func() {
		if span > 0 && start != nil && (m.now-*start)%span == 0 {
			flush()
		}
	}
}

func (m *model) externalBatch(span int64, start *int64, timeout int64) {
	var shown []event
	var end, greatest, due int64
	joined := false
	show := func() {
		if joined {
			m.signal('X', greatest, shown...)
			m.signal('R', 0, event{})
			m.signal('C', 0, m.held...)
			shown, joined = slices.Clone(m.held), false
		}
	}
	m.arrive = func(e event) {
		start, greatest = cmp.Or(start, &e.et), max(greatest, e.et)
		if e.et >= end {
			show()
			for end = e.et + 1; (end-*start)%span != 0; end++ {
			}
			m.held, due = nil, m.now+timeout
		}
		m.held, joined = append(m.held, e), true
	}
	m.tick = func() {
		if timeout > 0 && m.now == due {
			show()
			due += timeout
		}
	}
}

// counted is a key of frequent or lossyFrequent.
type counted struct {
	event
	count, slack int64
}

// counting gives the two frequency windows their list of keys, sorted as the real ones drop them.
type counting struct {
	*model
	keys []*counted
}

func (c *counting) find(key string) *counted {
	if i := slices.IndexFunc(c.keys, func(k *counted) bool { return k.key == key }); i >= 0 {
		return c.keys[i]
	}
	return nil
}

func (c *counting) count(e event, slack int64, enters func(count int64) bool) {
	k := c.find(e.key)
	if k == nil {
		k = &counted{slack: slack}
		c.keys = append(c.keys, k)
	}
	k.event, k.count = e, k.count+1
	slices.SortFunc(c.keys, func(a, b *counted) int { return cmp.Compare(a.key, b.key) })
	if c.signal('F', 0, c.removeKey(e.key)...); enters(k.count) {
		c.enter(e)
	}
}

func (c *counting) drop(level int64) {
	c.keys = slices.DeleteFunc(c.keys, func(k *counted) bool {
		if k.count+k.slack > level {
			return false
		}
		c.signal("DX"[len(c.removeKey(k.key))], c.now, k.event)
		return true
	})
}

func (m *model) frequent(most int) {
	c := &counting{model: m}
	m.arrive = func(e event) {
		if c.find(e.key) == nil && len(c.keys) == most {
			for _, k := range c.keys {
				k.count--
			}
			if c.drop(0); len(c.keys) == most {
				return
			}
		}
		c.count(e, 0, func(int64) bool { return true })
	}
}

func (m *model) lossy(support, bound float64) {
	c, width, n := &counting{model: m}, int64(math.Ceil(1/bound)), int64(0)
	m.arrive = func(e event) {
		n++
		bucket := (n + width - 1) / width
		c.count(e, bucket-1, func(count int64) bool { return float64(count) >= (support-bound)*float64(n) })
		if n%width == 0 {
			c.drop(bucket)
		}
	}
}
