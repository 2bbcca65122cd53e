package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// The keys that this package keeps in a shard's state.
var (
	keyApplied       = []byte{0, 'a'} // index, term
	keyConfiguration = []byte{0, 'c'} // index, Raft's encoding
)

var errOwnSnapshots = errors.New("snapshots are not taken or installed through Raft")

// readPosition says where in the log a state stands. Index is 0 if it is empty.
func readPosition(state pebble.Reader) (*raft.SnapshotMeta, error) {
	at := &raft.SnapshotMeta{Version: raft.SnapshotVersionMax}
	applied, err := get(state, keyApplied)
	if applied == nil {
		return at, err
	}
	at.Index, at.Term = binary.BigEndian.Uint64(applied), binary.BigEndian.Uint64(applied[8:])
	configuration, err := get(state, keyConfiguration)
	if configuration == nil {
		return nil, errors.Join(errors.New("the state names no members"), err)
	}
	at.ConfigurationIndex, at.Configuration = binary.BigEndian.Uint64(configuration), raft.DecodeConfiguration(configuration[8:])
	return at, nil
}

// fsm applies committed entries to a Machine. A command without data is a
// barrier, which only moves the applied index.
type fsm[R any] struct {
	db       *pebble.DB
	machine  Machine[R]
	log      *logStore
	mark     *mark
	stop     func(error)
	applied  atomic.Uint64
	weight   atomic.Int64  // of all entries applied
	commands atomic.Uint64 // how many have been applied

	trimBytes int64
	unchecked int64
	trimDue   chan struct{}
}

// isCommand reports whether an entry is for the Machine.
func isCommand(entry *raft.Log) bool { return entry.Type == raft.LogCommand && len(entry.Data) > 0 }

func (f *fsm[R]) load() error {
	at, err := readPosition(f.db)
	if err != nil {
		return err
	}
	f.applied.Store(at.Index)
	return f.machine.Load(f.db)
}

// ApplyBatch exists because only a BatchingFSM learns a configuration's term.
func (f *fsm[R]) ApplyBatch(entries []*raft.Log) []any {
	results := make([]any, len(entries))
	for i, entry := range entries {
		results[i] = f.Apply(entry)
	}
	if err := f.mark.set(f.applied.Load()); err != nil {
		f.stop(fmt.Errorf("%s: mark what is applied: %w", Name(f.log.shard), err))
	}
	return results
}

func (f *fsm[R]) Apply(entry *raft.Log) any {
	result, err := f.apply(entry)
	if err != nil {
		f.stop(fmt.Errorf("%s: apply entry %d: %w", Name(f.log.shard), entry.Index, err))
	}
	f.applied.Store(entry.Index)
	weight := f.log.weight(len(entry.Data))
	f.weight.Add(weight)
	if f.unchecked += weight; f.unchecked >= f.trimBytes/trimChecks {
		f.unchecked = 0
		select {
		case f.trimDue <- struct{}{}:
		default:
		}
	}
	return result
}

func (f *fsm[R]) apply(entry *raft.Log) (result R, err error) {
	batch := newBatch(f.db, len(entry.Data)+512)
	defer batch.Close()
	var position [16]byte
	binary.BigEndian.PutUint64(position[:], entry.Index)
	binary.BigEndian.PutUint64(position[8:], entry.Term)

	if isCommand(entry) {
		result, err = f.machine.Apply(entry.Index, entry.Data, batch)
	} else if entry.Type == raft.LogConfiguration {
		err = batch.Set(keyConfiguration, append(position[:8:8], entry.Data...), nil)
	}
	if err != nil {
		return result, err
	}
	if err := batch.Set(keyApplied, position[:], nil); err != nil {
		return result, err
	}
	if err := batch.Commit(pebble.NoSync); err != nil {
		return result, err
	}
	if isCommand(entry) {
		f.commands.Add(1)
		f.machine.Applied(result)
	}
	return result, nil
}

func (f *fsm[R]) Snapshot() (raft.FSMSnapshot, error) { return nil, errOwnSnapshots }
func (f *fsm[R]) Restore(io.ReadCloser) error         { return errOwnSnapshots }
