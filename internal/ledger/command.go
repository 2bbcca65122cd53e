package ledger

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// A command starts with its kind and the proposer's clock. The numbers are stored in the Raft log.
const (
	commandAppend = 1 + iota
	commandOpen
	commandEpoch
	commandWrite
	commandGate
)

func newCommand(kind byte, now int64, size int) []byte {
	return wire.AppendFixed(append(make([]byte, 0, 64+size), kind), uint64(now))
}

// Append adds checked events to a log, all or none.
type Append struct {
	App     uint32
	Version uint64 // whose checks the events have passed
	Log     topic.Log
	Events  topic.Batch
	ID      string // if set, a repeat of the whole request adds nothing
	Hash    uint64 // of the request, with ID
	HasIDs  bool   // some events have ids of their own
}

// Command encodes a.
func (a *Append) Command(now int64) []byte {
	b := wire.AppendUint(newCommand(commandAppend, now, len(a.ID)+len(a.Events.Events)), uint64(a.App))
	b = wire.AppendUint(wire.AppendUint(b, a.Version), uint64(a.Log))
	b = wire.AppendBool(wire.AppendFixed(wire.AppendString(b, a.ID), a.Hash), a.HasIDs)
	return appendBatch(b, a.Events)
}

func readAppend(r *wire.Reader) *Append {
	return &Append{App: r.Uint32(), Version: r.Uint(), Log: topic.Log(r.Uint32()), ID: r.Text(), Hash: r.Fixed(), HasIDs: r.Bool(), Events: readBatch(r)}
}

func appendBatch(b []byte, events topic.Batch) []byte {
	b = wire.AppendBool(wire.AppendUint(b, uint64(events.Count)), events.KeepsTime)
	return wire.AppendString(wire.AppendUint(b, uint64(events.LastTime)), events.Events)
}

func readBatch(r *wire.Reader) topic.Batch {
	return topic.Batch{Count: r.Int(), KeepsTime: r.Bool(), LastTime: int64(r.Uint()), Events: r.Text()}
}

// Open returns the command that starts a tenure for an app's dispatcher, and so ends the one before.
// The Index of its result names the tenure.
func Open(now int64, app uint32, version uint64) []byte {
	return wire.AppendUint(wire.AppendUint(newCommand(commandOpen, now, 0), uint64(app)), version)
}

// Epoch is all that a dispatcher has done since its last one.
type Epoch struct {
	App      uint32
	Tenure   uint64
	Sequence uint64 // 1 for a tenure's first
	Publish  []Published
	Writes   *pebble.Batch
}

// Published is events that turns published.
type Published struct {
	Log    topic.Log
	Events topic.Batch
}

// Command encodes e.
func (e *Epoch) Command(now int64) []byte {
	size := e.Writes.Len()
	for _, p := range e.Publish {
		size += 32 + len(p.Events.Events)
	}
	b := wire.AppendUint(newCommand(commandEpoch, now, size), uint64(e.App))
	b = wire.AppendUint(wire.AppendUint(wire.AppendUint(b, e.Tenure), e.Sequence), uint64(len(e.Publish)))
	for _, p := range e.Publish {
		b = appendBatch(wire.AppendUint(b, uint64(p.Log)), p.Events)
	}
	return append(b, e.Writes.Repr()...)
}

// Write returns the command that applies a batch as it is. It serves what no dispatcher owns, such as
// the positions of consumers.
func Write(now int64, writes *pebble.Batch) []byte {
	return append(newCommand(commandWrite, now, writes.Len()), writes.Repr()...)
}
