// Package keys divides a shard's Pebble among its users. A key starts with its space, and then with the
// id of what it belongs to, so that removing a topic, a table or an app is a few range deletes.
package keys

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// Space is a key's first byte. Zero belongs to the shard package.
type Space byte

// The spaces, each with what follows it. They are part of the data format.
const (
	Catalog   Space = 'a' // in the catalogue: under id 0 its state, and under 1 its last command's index
	Parked    Space = 'b' // table, key: the state of a grain's mailbox
	Binaries  Space = 'c' // in the catalogue: 0, hash, chunk: a piece of a plugin
	Dead      Space = 'd' // app, number: a dead letter
	Events    Space = 'e' // topic, the offset after the block: a block of events
	Grains    Space = 'g' // table, key, cell: a cell of a grain
	Ends      Space = 'l' // topic: the end of its log
	Mailboxes Space = 'm' // table, key, the offset after the chunk: parked messages
	Consumers Space = 'n' // topic, name: a named consumer's position
	Pending   Space = 'p' // app, receipt: a call that has not been answered
	Receipts  Space = 'r' // day, scope: what came of a request with an id
	Tenures   Space = 't' // app: its dispatcher's tenure and last epoch; under id 0, the log's clock
	Progress  Space = 'u' // a subscription's cursor, a table's ttl sweep or an app's dead letter counts
	Gates     Space = 'v' // app: the version that the shard runs
	Wakes     Space = 'w' // table, time, key: a grain that is to be woken
)

// PrefixSize is the length of a space and an id.
const PrefixSize = 5

// Append appends the space and an id.
func (s Space) Append(b []byte, id uint32) []byte {
	return binary.BigEndian.AppendUint32(append(b, byte(s)), id)
}

// Of returns the space and an id, with room for more.
func (s Space) Of(id uint32) []byte { return s.Append(make([]byte, 0, 48), id) }

// Range returns the bounds of all keys with this id.
func (s Space) Range(id uint32) *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: s.Of(id), UpperBound: s.Of(id + 1)}
}

// All returns the bounds of the whole space.
func (s Space) All() *pebble.IterOptions {
	return &pebble.IterOptions{LowerBound: []byte{byte(s)}, UpperBound: []byte{byte(s) + 1}}
}

// ID returns the id in a key.
func ID(key []byte) uint32 { return binary.BigEndian.Uint32(key[1:]) }

// The most ids that a catalogue gives out, and the most shards.
const (
	MaxID     = 1<<23 - 2
	MaxShards = 256
)

// Pair returns the id under which an app or a subscription keeps what it has for another shard: its outbox
// to that shard, and its cursor in that shard's outbox.
func Pair(id, shard uint32) uint32 { return 1<<31 | id<<8 | shard }

// Drop deletes all that belongs to an id. Ids are unique across kinds, so the kind does not matter.
func Drop(b *pebble.Batch, id uint32) {
	for _, s := range []Space{Parked, Dead, Events, Grains, Ends, Mailboxes, Consumers, Pending, Tenures, Progress, Wakes} {
		DeleteRange(b, s.Of(id), s.Of(id+1))
	}
	for _, s := range []Space{Events, Ends, Progress} {
		DeleteRange(b, s.Of(Pair(id, 0)), s.Of(Pair(id+1, 0)))
	}
}

// Get returns a copy of a key's value, which is empty if the key is not there.
func Get(r pebble.Reader, key []byte) (string, error) {
	v, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return "", nil
	}
	if err != nil {
		return "", fmt.Errorf("read state: %w", err)
	}
	stored := string(v)
	if err := closer.Close(); err != nil { // only this tells that a blob could not be read
		return "", fmt.Errorf("read state: %w", err)
	}
	return stored, nil
}

// Walk calls visit for each key within the bounds until it returns false. Both arguments are valid
// only during the call.
func Walk(r pebble.Reader, bounds *pebble.IterOptions, visit func(key, value []byte) bool) error {
	it, err := r.NewIter(bounds)
	if err != nil {
		return fmt.Errorf("read state: %w", err)
	}
	for ok := it.First(); ok; ok = it.Next() {
		v, err := it.ValueAndErr()
		if err != nil || !visit(it.Key(), v) {
			break
		}
	}
	if err := it.Close(); err != nil { // it repeats the iterator's error
		return fmt.Errorf("read state: %w", err)
	}
	return nil
}

// Set stages a write. Only an indexed batch can refuse one, and none is used here.
func Set(b *pebble.Batch, key, value []byte) { _ = b.Set(key, value, nil) }

// Delete stages a delete.
func Delete(b *pebble.Batch, key []byte) { _ = b.Delete(key, nil) }

// DeleteRange stages a range delete.
func DeleteRange(b *pebble.Batch, from, to []byte) { _ = b.DeleteRange(from, to, nil) }

// Apply stages the writes of another batch, given in Pebble's format.
func Apply(b *pebble.Batch, repr []byte) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // Pebble reads past the end of a batch that is cut short
			err = fmt.Errorf("malformed batch: %v", cause)
		}
	}()
	var writes pebble.Batch
	if err := writes.SetRepr(repr); err != nil {
		return err
	}
	return b.Apply(&writes, nil)
}
