package topic

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

const (
	readAheadBytes = 256 << 10 // lets one trip to Pebble fetch many small blocks
	warmBytes      = 8 << 10
)

// Cursor reads a log in order. It steps over events that retention has removed.
type Cursor struct {
	log      Log
	offset   uint64
	supplied uint64
	blocks   []block // the first is being read
	rest     wire.Reader
	cold     int // bytes at the end of rest that have not been warmed
	event    wire.Event
	peeked   bool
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
	if rest := c.rest.Rest(); len(rest) <= c.cold {
		c.cold = max(len(rest)-warmBytes, 0)
		warm.Text(rest[:len(rest)-c.cold])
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
		c.skipGap()
	}
}

func (c *Cursor) nextBlock(db pebble.Reader, end End) error {
	if len(c.blocks) == 0 {
		page, err := c.log.Fetch(db, c.offset, end.Offset, readAheadBytes)
		if c.Supply(page); err != nil || len(c.blocks) == 0 {
			return err
		}
	}
	b := c.blocks[0]
	c.rest, c.cold, c.offset = wire.NewReader(b.events), len(b.events), max(c.offset, b.first)
	for skip := c.offset - b.first; skip > 0 && c.rest.More(); skip-- {
		c.rest.Event(&c.event)
	}
	return nil
}

// Page is some blocks of a log in order, and the offset up to which it has all that the log holds.
type Page struct {
	Blocks []Block
	UpTo   uint64
}

// Fetch reads about this many bytes of the blocks between two offsets.
func (l Log) Fetch(db pebble.Reader, from, to uint64, bytes int) (Page, error) {
	page := Page{UpTo: max(from, to)}
	if from >= to {
		return page, nil
	}
	err := keys.Walk(db, &pebble.IterOptions{LowerBound: l.key(from + 1), UpperBound: l.key(to + 1)}, func(key, stored []byte) bool {
		block := storedBlock(key, string(stored))
		page.Blocks = append(page.Blocks, block)
		if bytes -= len(stored) + 64; bytes <= 0 {
			page.UpTo = block.End
		}
		return bytes > 0
	})
	if err != nil {
		return Page{}, err
	}
	return page, nil
}

// Supply gives the cursor the page that follows what it has. Next then reads it with no database.
func (c *Cursor) Supply(page Page) {
	for _, b := range page.Blocks {
		c.blocks = append(c.blocks, b.parse())
	}
	c.supplied = max(c.supplied, page.UpTo)
	c.skipGap()
}

// skipGap steps over what retention has removed at the end of what was supplied.
func (c *Cursor) skipGap() {
	if len(c.blocks) == 0 {
		c.offset = max(c.offset, c.supplied)
	}
}

// Supplied returns the offset at which the next page starts.
func (c *Cursor) Supplied() uint64 { return max(c.offset, c.supplied) }

// Buffered returns the size of the blocks that the cursor holds.
func (c *Cursor) Buffered() (bytes int) {
	for _, b := range c.blocks {
		bytes += len(b.events) + 64
	}
	return bytes
}

// Next is Peek within the pages that were supplied.
func (c *Cursor) Next() (*wire.Event, error) { return c.Peek(nil, End{Offset: c.supplied}) }
