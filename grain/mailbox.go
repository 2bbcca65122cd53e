package grain

import (
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

// mailbox is a grain's FIFO, in three parts: front, which jobs are taken from; chunks on disk; and back,
// where messages arrive. An epoch does not wait for a grain: it parks, once, what is still in memory, so
// that the topics' cursors can move on. A new arrival always queues behind what is on disk.
//
// Offsets count the bytes ever parked. A chunk's key is the offset of its end, and a parked front is the
// rest of exactly one chunk.
type mailbox struct {
	front       []byte
	frontBuffer []byte // all of front's memory
	back        []byte

	head     uint64 // of the first message that has not taken effect
	parked   uint64 // of the end of the last chunk
	durable  uint64 // parked, as far as it has committed
	messages int    // between head and parked
	recorded bool   // there is a record on disk
}

func (m *mailbox) empty() bool { return len(m.front) == 0 && m.head == m.parked && len(m.back) == 0 }

func (m *mailbox) frontParked() bool { return m.head < m.parked }

// first returns the messages that come first, if they are in memory.
func (m *mailbox) first() string {
	if len(m.front) > 0 {
		return wire.View(m.front)
	}
	return wire.View(m.back)
}

func (m *mailbox) unparkedBytes() int {
	if m.frontParked() {
		return len(m.back)
	}
	return len(m.front) + len(m.back)
}

func countMessages(messages []byte) (n int) {
	for rest := wire.View(messages); rest != ""; rest = rest[wire.MessageSize(rest):] {
		n++
	}
	return n
}

func chunkKey(t table.Table, key string, end uint64) []byte {
	return binary.BigEndian.AppendUint64(t.AppendKey(make([]byte, 0, 32+len(key)), keys.Mailboxes, key), end)
}

// loadFront reads the chunk that holds the first message.
func (d *Dispatcher) loadFront(g *grain) {
	bounds := &pebble.IterOptions{LowerBound: chunkKey(g.table.Table, g.key, g.head+1), UpperBound: chunkKey(g.table.Table, g.key, g.parked+1)}
	err := keys.Walk(d.db, bounds, func(key, chunk []byte) bool {
		left := int(binary.BigEndian.Uint64(key[len(key)-8:]) - g.head)
		g.front = append(d.spare.grow(nil, left), chunk[len(chunk)-left:]...)
		return false
	})
	if err == nil && len(g.front) == 0 {
		err = fmt.Errorf("the mailbox of grain %q in table %s has lost a chunk", g.key, g.table.spec.Name)
	}
	if err != nil {
		d.fail(err)
	}
	g.frontBuffer = g.front
	d.loadedBytes += len(g.front)
}

// consume drops messages that have taken effect.
func (d *Dispatcher) consume(g *grain, size int) {
	d.open.consumed += size
	if g.frontParked() && size > 0 {
		n := countMessages(g.front[:size])
		g.messages -= n
		g.table.parked -= n
		g.head += uint64(size)
		d.loadedBytes -= size
		if size == len(g.front) {
			keys.Delete(d.open.writes, chunkKey(g.table.Table, g.key, g.head))
		}
	}
	if g.front = g.front[size:]; len(g.front) == 0 {
		d.dropFront(g)
	}
}

// dropFront frees a front that is used up, or that is also on disk.
func (d *Dispatcher) dropFront(g *grain) {
	d.loadedBytes -= len(g.front)
	d.spare.keep(g.frontBuffer)
	g.front, g.frontBuffer = nil, nil
}

// park stages what a grain has in memory, and the record from which its mailbox can be found again.
func (d *Dispatcher) park(g *grain, b *pebble.Batch) {
	if g.class == idle && !g.recorded {
		return
	}
	if len(g.front) > 0 && !g.frontParked() {
		d.parkChunk(g, b, g.front)
		d.loadedBytes += len(g.front)
	}
	for rest := g.back; len(rest) > 0; {
		size := wire.MessagePrefix(wire.View(rest), d.Tuning.ChunkBytes)
		d.parkChunk(g, b, rest[:size])
		rest = rest[size:]
	}
	d.spare.keep(g.back)
	g.back = nil
	if g.class == blocked && g.place == resting {
		d.dropFront(g)
	}
	d.classify(g)

	key := g.table.AppendKey(nil, keys.Parked, g.key)
	if g.recorded = !g.empty(); !g.recorded {
		keys.Delete(b, key)
		return
	}
	record := parkedRecord{head: g.head, parked: g.parked, messages: g.messages}
	if g.trouble != nil {
		record.failure = g.trouble.failure
	}
	keys.Set(b, key, record.append(nil))
}

func (d *Dispatcher) parkChunk(g *grain, b *pebble.Batch, chunk []byte) {
	n := countMessages(chunk)
	g.messages += n
	g.table.parked += n
	g.parked += uint64(len(chunk))
	keys.Set(b, chunkKey(g.table.Table, g.key, g.parked), chunk)
}

type parkedRecord struct {
	head, parked uint64
	messages     int
	failure
}

func (p *parkedRecord) append(b []byte) []byte {
	b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, p.head), p.parked), uint64(p.messages))
	if p.Attempts == 0 {
		return b
	}
	b = wire.AppendUint(wire.AppendFixed(wire.AppendUint(b, uint64(p.Attempts)), p.Tag), uint64(p.Action))
	return wire.AppendString(wire.AppendUint(b, uint64(p.Since)), p.Error)
}

func parseParked(stored string) parkedRecord {
	r := wire.NewReader(stored)
	p := parkedRecord{head: r.Uint(), parked: r.Uint(), messages: r.Int()}
	if r.More() {
		p.failure = failure{Attempts: r.Int(), Tag: r.Fixed(), Action: r.Uint32(), Since: int64(r.Uint()), Error: r.Text()}
	}
	return p
}

// loadMailboxes activates the grains that have parked messages. Blocked ones are tried again at once,
// since a new version of their handler may be why the dispatcher has started.
func (d *Dispatcher) loadMailboxes() error {
	for _, t := range d.tables {
		err := keys.Walk(d.db, keys.Parked.Range(t.ID), func(stored, record []byte) bool {
			key, _ := t.SplitKey(stored)
			g, p := d.activate(t, key), parseParked(string(record))
			g.mailbox = mailbox{head: p.head, parked: p.parked, durable: p.parked, messages: p.messages, recorded: true}
			t.parked += p.messages
			if p.Attempts > 0 {
				g.trouble = &trouble{failure: p.failure}
				d.failing[g] = struct{}{}
			}
			d.classify(g)
			d.makeReady(g)
			return true
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// WalkParked visits the parked messages of a table until visit returns false. Use it on a stopped app.
func WalkParked(db pebble.Reader, t table.Table, visit func(key string, m *wire.Message) bool) error {
	var (
		m       wire.Message
		readErr error
	)
	err := keys.Walk(db, keys.Mailboxes.Range(t.ID), func(stored, chunk []byte) bool {
		key, end := t.SplitKey(stored)
		var record string
		if record, readErr = keys.Get(db, t.AppendKey(nil, keys.Parked, key)); readErr != nil {
			return false
		}
		left := min(binary.BigEndian.Uint64(end)-parseParked(record).head, uint64(len(chunk)))
		for rest := wire.View(chunk[uint64(len(chunk))-left:]); rest != ""; {
			if rest = wire.NextMessage(rest, &m); !visit(key, &m) {
				return false
			}
		}
		return true
	})
	if err != nil {
		return err
	}
	return readErr
}
