package topic

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// readAheadBytes lets one trip to Pebble fetch many small blocks.
const readAheadBytes = 256 << 10

// Cursor reads a log in order. It steps over events that retention has removed.
type Cursor struct {
	log    Log
	offset uint64
	blocks []block // the first is being read
	rest   wire.Reader
	event  wire.Event
	peeked bool
}

// Cursor returns a cursor at an offset.
func (l Log) Cursor(offset uint64) *Cursor { return &Cursor{log: l, offset: offset} }

// Offset returns the offset of the event that Peek gives.
func (c *Cursor) Offset() uint64 { return c.offset }

// Peek returns the next event before end, with At and Time filled in, or nil if there is none. The event
// is valid until Advance, and its strings for ever.
func (c *Cursor) Peek(db pebble.Reader, end End) (*wire.Event, error) {
	if c.peeked {
		return &c.event, nil
	}
	if c.offset >= end.Offset {
		return nil, nil
	}
	if !c.rest.More() {
		if err := c.nextBlock(db, end); err != nil || !c.rest.More() {
			return nil, err
		}
	}
	e := &c.event
	c.rest.Event(e)
	if floor := c.blocks[0].floor; !e.HasAt || e.At < floor {
		e.At = floor
	}
	if !e.HasTime {
		e.Time = e.At
	}
	c.peeked = true
	return e, c.rest.Err()
}

// Advance moves past the event that Peek gave.
func (c *Cursor) Advance() {
	c.offset++
	c.peeked = false
	if !c.rest.More() {
		c.blocks[0], c.rest, c.event = block{}, wire.Reader{}, wire.Event{} // an idle cursor keeps no block
		c.blocks = c.blocks[1:]
	}
}

func (c *Cursor) nextBlock(db pebble.Reader, end End) error {
	if len(c.blocks) == 0 {
		size := 0
		bounds := &pebble.IterOptions{LowerBound: c.log.key(c.offset + 1), UpperBound: c.log.key(end.Offset + 1)}
		err := keys.Walk(db, bounds, func(key, stored []byte) bool {
			c.blocks = append(c.blocks, parseBlock(key, string(stored)))
			size += len(stored) + 64
			return size < readAheadBytes
		})
		if err != nil {
			return err
		}
		if len(c.blocks) == 0 {
			c.offset = end.Offset
			return nil
		}
	}
	b := c.blocks[0]
	c.rest, c.offset = wire.NewReader(b.events), max(c.offset, b.first)
	for range c.offset - b.first {
		c.rest.Event(&c.event)
	}
	return nil
}
