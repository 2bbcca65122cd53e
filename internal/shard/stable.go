package shard

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// The keys of the Host's database.
const (
	prefixEntry  = 'l' // shard, index: a Raft entry
	prefixNode   = 'n' // the node's id
	prefixStable = 's' // shard, name: term, vote, and keyReplica

	shardKeyLength = 1 + 4
)

var (
	keyTerm    = []byte("CurrentTerm") // the library's name for it
	keyReplica = []byte("Replica")
)

// The values of keyReplica.
const (
	replicaLive    = "live"
	replicaRemoved = "removed"
)

func shardKey(prefix byte, shard uint32) []byte {
	return binary.BigEndian.AppendUint32(append(make([]byte, 0, 32), prefix), shard)
}

// get returns a copy of a key's value, or nil if it has none.
func get(r pebble.Reader, key []byte) ([]byte, error) {
	value, closer, err := r.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	value = bytes.Clone(value)
	return value, closer.Close() // only this tells that a blob could not be read
}

// stableStore is one shard's raft.StableStore.
type stableStore struct {
	db    *pebble.DB
	shard uint32
}

func (s stableStore) key(name []byte) []byte {
	return append(shardKey(prefixStable, s.shard), name...)
}

func (s stableStore) Get(name []byte) ([]byte, error) { return get(s.db, s.key(name)) }

// Set spares the sync when nothing changes, as is usual at start.
func (s stableStore) Set(name, value []byte) error {
	if old, err := s.Get(name); err != nil || bytes.Equal(old, value) {
		return err
	}
	return s.db.Set(s.key(name), value, pebble.Sync)
}

func (s stableStore) GetUint64(name []byte) (uint64, error) {
	value, err := s.Get(name)
	if value == nil {
		return 0, err
	}
	return binary.BigEndian.Uint64(value), nil
}

func (s stableStore) SetUint64(name []byte, value uint64) error {
	return s.Set(name, binary.BigEndian.AppendUint64(nil, value))
}
