// Package topic keeps event logs in Pebble. It is part of the server's machinery: apps use the packages
// handler and client.
//
// A log is a series of blocks, one Pebble key each, filed under the offset after their last event so that
// one seek finds the block of any offset. Time never decreases along a log, and each block records the
// bytes before it, so seeks by time and by size are binary searches and need no index.
package topic

import (
	"encoding/binary"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// Log is a topic's log in one shard, named by the topic's id.
type Log uint32

// End is how far a log reaches.
type End struct {
	Offset uint64 // of the next event
	Time   int64  // of the last event, in Unix milliseconds
	Bytes  uint64 // ever appended
}

// Batch is events to append.
type Batch struct {
	Events string // packed
	Count  int
	// KeepsTime says that each event has a time in the log of its own, in order and up to LastTime.
	KeepsTime bool
	LastTime  int64
}

// block is a stored batch.
type block struct {
	first, end  uint64
	floor, last int64 // no event's time is outside these
	bytesBefore uint64
	events      string
}

func (l Log) key(end uint64) []byte {
	return binary.BigEndian.AppendUint64(keys.Events.Of(uint32(l)), end)
}

// after returns the bounds of the blocks that hold the offset or later ones.
func (l Log) after(offset uint64) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: l.key(offset + 1), UpperBound: keys.Events.Of(uint32(l) + 1)}
}

// Block is a batch as it is stored, and as it travels to a reader on another node.
type Block struct {
	End  uint64 // the offset after its last event
	Data string
}

func storedBlock(key []byte, data string) Block {
	return Block{End: binary.BigEndian.Uint64(key[keys.PrefixSize:]), Data: data}
}

// LastTime returns the time of the block's last event.
func (s Block) LastTime() int64 { return s.parse().last }

func (s Block) parse() block {
	r := wire.NewReader(s.Data)
	b := block{end: s.End}
	b.first, b.floor = b.end-r.Uint(), int64(r.Uint())
	b.last, b.bytesBefore = b.floor+int64(r.Uint()), r.Uint()
	b.events = r.Rest()
	return b
}

// Append stages a batch at the log's end, at the time now, and returns the new end.
func (l Log) Append(b *pebble.Batch, end End, now int64, events Batch) End {
	floor, last := now, now
	if events.KeepsTime {
		floor, last = end.Time, max(end.Time, events.LastTime)
	}
	header := wire.AppendUint(wire.AppendUint(make([]byte, 0, 40), uint64(events.Count)), uint64(floor))
	header = wire.AppendUint(wire.AppendUint(header, uint64(last-floor)), end.Bytes)
	end = End{Offset: end.Offset + uint64(events.Count), Time: last, Bytes: end.Bytes + uint64(len(events.Events))}

	key := l.key(end.Offset)
	op := b.SetDeferred(len(key), len(header)+len(events.Events))
	copy(op.Key, key)
	copy(op.Value[copy(op.Value, header):], events.Events)
	_ = op.Finish() // only an indexed batch can fail

	stored := wire.AppendUint(wire.AppendUint(wire.AppendUint(header[:0], end.Offset), uint64(end.Time)), end.Bytes)
	keys.Set(b, keys.Ends.Of(uint32(l)), stored)
	return end
}

// Ends reads the end of every log.
func Ends(db pebble.Reader) (map[Log]End, error) {
	ends := map[Log]End{}
	err := keys.Walk(db, keys.Ends.All(), func(key, stored []byte) bool {
		r := wire.NewReader(wire.View(stored))
		ends[Log(keys.ID(key))] = End{Offset: r.Uint(), Time: int64(r.Uint()), Bytes: r.Uint()}
		return true
	})
	return ends, err
}
