package shard

import (
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/store"
)

// A seeded shard's log starts past entry 1, so that a new replica gets the state as a snapshot.
const seedIndex, seedTerm = 2, 1

// Seed makes a new shard from a state that came from elsewhere, with this node as its only voter. Call Add
// for each key, then DB if there is more to change, and then Commit. Always Close it.
type Seed struct {
	host   *Host
	id     uint32
	tables *tableSet
	db     *pebble.DB
}

// Seed starts a shard of which the node has never had a replica.
func (h *Host) Seed(id uint32) (*Seed, error) {
	fs, dir := h.config.FS, h.incomingDir(id)
	if err := fs.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	s := &Seed{host: h, id: id, tables: &tableSet{fs: fs, dir: dir, tableBytes: uint64(4 * h.config.MemTableBytes)}}
	position := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, seedIndex), seedTerm)
	if err := s.Add(keyApplied, position); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.Add(keyConfiguration, append(position[:8:8], soleVoterConfiguration(h.id)...)); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Add writes one of the Machine's keys straight to a table. Keys must come in order.
func (s *Seed) Add(key, value []byte) error { return s.tables.add(key, value) }

// DB ends the adding, and returns the state. Commit batches to it with pebble.NoSync.
func (s *Seed) DB() (_ *pebble.DB, err error) {
	if s.db != nil {
		return s.db, nil
	}
	if s.db, err = store.OpenState(s.host.stateDir(s.id), s.host.store); err != nil {
		return nil, err
	}
	return s.db, s.tables.replace(s.db)
}

// Commit makes the state durable, and the shard one that Open finds.
func (s *Seed) Commit() error {
	db, err := s.DB()
	if err != nil {
		return err
	}
	stable := stableStore{s.host.logs, s.id}
	return errors.Join(db.Flush(), stable.SetUint64(keyTerm, seedTerm), stable.Set(keyReplica, []byte(replicaLive)))
}

// Close releases the files. Call it once.
func (s *Seed) Close() (err error) {
	s.tables.abandon()
	if s.db != nil {
		err = s.db.Close()
	}
	return errors.Join(err, s.tables.fs.RemoveAll(s.tables.dir))
}
