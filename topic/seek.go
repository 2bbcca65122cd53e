package topic

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// blockAt returns the block of an offset, or else the next one, without its events.
func (l Log) blockAt(db pebble.Reader, offset uint64) (b block, found bool, err error) {
	err = keys.Walk(db, l.after(offset), func(key, stored []byte) bool {
		b, found = storedBlock(key, wire.View(stored)).parse(), true
		b.events = ""
		return false
	})
	return b, found, err
}

// First returns the offset of the oldest event that the log holds, which is the end if it holds none.
func (l Log) First(db pebble.Reader, end End) (uint64, error) {
	b, found, err := l.blockAt(db, 0)
	if !found {
		return end.Offset, err
	}
	return min(b.first, end.Offset), err
}

// search returns the start of the first block from an offset on that is wanted, given that all later
// ones are too.
func (l Log) search(db pebble.Reader, from uint64, end End, wanted func(block) bool) (uint64, error) {
	low, high := from, end.Offset
	for probe := low; low < high; probe = low + (high-low)/2 { // most often it is the very first
		b, found, err := l.blockAt(db, probe)
		switch {
		case err != nil:
			return 0, err
		case !found || b.first >= high:
			low = high
		case wanted(b):
			if b.first > probe { // retention has removed all before it
				return b.first, nil
			}
			high = b.first
		default:
			low = b.end
		}
	}
	return high, nil
}

// SeekTime returns the offset of the first event logged at or after a time in Unix milliseconds.
func (l Log) SeekTime(db pebble.Reader, end End, at int64) (uint64, error) {
	offset, err := l.search(db, 0, end, func(b block) bool { return b.last >= at })
	if err != nil {
		return 0, err
	}
	for c := l.Cursor(offset); ; c.Advance() {
		if e, err := c.Peek(db, end); e == nil || e.At >= at {
			return c.Offset(), err
		}
	}
}

// Retention says which events may go: those logged before a time, and those beyond a size.
type Retention struct {
	Before int64  // Unix milliseconds
	Bytes  uint64 // 0 keeps any amount
	Needed uint64 // no event from this offset on goes
}

// Trim stages the removal of whole blocks from an offset on, and returns the offset up to which they go.
// Passing that next time keeps Pebble's range tombstones from overlapping. The newest block stays for
// its age, even if it alone is over the size.
func (l Log) Trim(db pebble.Reader, b *pebble.Batch, end End, from uint64, keep Retention) (uint64, error) {
	upTo, err := l.search(db, from, end, func(b block) bool {
		fits := keep.Bytes == 0 || end.Bytes-b.bytesBefore <= keep.Bytes || b.end == end.Offset
		return b.end > keep.Needed || b.last >= keep.Before && fits
	})
	if err != nil || upTo <= from {
		return from, err
	}
	keys.DeleteRange(b, l.key(from+1), l.key(upTo+1))
	return upTo, nil
}
