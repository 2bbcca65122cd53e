package shard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

const (
	maxIndex = math.MaxUint64
	// An entry is stored as its term, its type and its data.
	entryHeaderBytes = 8 + 1
	// trimEntries is how many tiny entries weigh as much as Config.TrimBytes.
	trimEntries = 16 << 10
	// recentBytes bounds the entries kept in memory, apart from the last two,
	// which every append to a follower reads.
	recentBytes = 8 << 20
	// batchRetainedBytes lets Pebble reuse the buffer of a batch with a full block.
	batchRetainedBytes = 4 << 20
)

// logStore is one shard's raft.LogStore.
//
// It has no gaps, and it always holds the entry at which the flushed state
// stands. Raft compares that entry's term but never sends it, since it cannot
// send an entry without reading the one before.
type logStore struct {
	db          *pebble.DB
	shard       uint32
	stable      stableStore
	entryWeight int64

	mu    sync.Mutex
	first uint64
	// offsets[i] is the weight of the log before entry first+i. There is one
	// more of them than there are entries.
	offsets      []int64
	recent       []raft.Log // the last entries
	recentWeight int64
}

func entryKey(shard uint32, index uint64) []byte {
	return binary.BigEndian.AppendUint64(shardKey(prefixEntry, shard), index)
}

func openLog(db *pebble.DB, shard uint32, trimBytes int64) (*logStore, error) {
	l := &logStore{
		db: db, shard: shard, stable: stableStore{db, shard},
		entryWeight: entryHeaderBytes + trimBytes/trimEntries,
		first:       1, offsets: []int64{0},
	}
	it, err := db.NewIter(&pebble.IterOptions{LowerBound: entryKey(shard, 0), UpperBound: entryKey(shard, maxIndex)})
	if err != nil {
		return nil, err
	}
	for it.First(); it.Valid(); it.Next() {
		index := binary.BigEndian.Uint64(it.Key()[shardKeyLength:])
		if len(l.offsets) == 1 {
			l.first = index
		}
		if index != l.next() {
			return nil, errors.Join(fmt.Errorf("the Raft log lacks entry %d", l.next()), it.Close())
		}
		value := it.LazyValue()
		l.extend(value.Len() - entryHeaderBytes)
	}
	return l, it.Close()
}

// weight is what an entry counts towards a trim: its bytes, and a fixed share
// so that the number of entries is bounded too.
func (l *logStore) weight(dataBytes int) int64 { return int64(dataBytes) + l.entryWeight }

// next and extend need mu.
func (l *logStore) next() uint64 { return l.first + uint64(len(l.offsets)) - 1 }

func (l *logStore) extend(dataBytes int) {
	l.offsets = append(l.offsets, l.offsets[len(l.offsets)-1]+l.weight(dataBytes))
}

// bounds returns the first and last index. An empty log has 1 and 0.
func (l *logStore) bounds() (first, last uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.first, l.next() - 1
}

func (l *logStore) last() uint64 {
	_, last := l.bounds()
	return last
}

func (l *logStore) FirstIndex() (uint64, error) { return min(l.bounds()), nil }
func (l *logStore) LastIndex() (uint64, error)  { return l.last(), nil }

func (l *logStore) GetLog(index uint64, entry *raft.Log) error {
	l.mu.Lock()
	first, next := l.first, l.next()
	cached := index < next && next-index <= uint64(len(l.recent))
	if cached {
		*entry = l.recent[len(l.recent)-int(next-index)]
	}
	l.mu.Unlock()
	if cached {
		return nil
	}
	if index < first || index >= next {
		return raft.ErrLogNotFound
	}
	value, err := get(l.db, entryKey(l.shard, index))
	if err != nil {
		return err
	}
	if value == nil {
		return raft.ErrLogNotFound
	}
	*entry = raft.Log{Index: index, Term: binary.BigEndian.Uint64(value), Type: raft.LogType(value[8]), Data: value[entryHeaderBytes:]}
	return nil
}

func (l *logStore) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

func (l *logStore) StoreLogs(entries []*raft.Log) error {
	if last := l.last(); entries[0].Index != last+1 {
		return fmt.Errorf("entry %d does not follow entry %d", entries[0].Index, last)
	}
	size := 0
	for _, e := range entries {
		size += len(e.Data) + 64
	}
	batch := newBatch(l.db, size)
	defer batch.Close()
	return l.commit(batch, entries...)
}

func newBatch(db *pebble.DB, size int) *pebble.Batch {
	return db.NewBatchWithSize(size, pebble.WithMaxRetainedSizeBytes(batchRetainedBytes))
}

// commit appends entries to the log, atomically with what batch already holds.
func (l *logStore) commit(batch *pebble.Batch, entries ...*raft.Log) error {
	for _, e := range entries {
		op := batch.SetDeferred(shardKeyLength+8, entryHeaderBytes+len(e.Data))
		copy(op.Key, entryKey(l.shard, e.Index))
		binary.BigEndian.PutUint64(op.Value, e.Term)
		op.Value[8] = byte(e.Type)
		copy(op.Value[entryHeaderBytes:], e.Data)
		if err := op.Finish(); err != nil {
			return err
		}
	}
	if err := batch.Commit(pebble.Sync); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range entries {
		l.extend(len(e.Data))
		l.recent = append(l.recent, *e)
		l.recentWeight += l.weight(len(e.Data))
	}
	for len(l.recent) > 2 && l.recentWeight > recentBytes {
		l.evict()
	}
	return nil
}

// evict forgets the oldest entry in memory. It needs mu.
func (l *logStore) evict() {
	l.recentWeight -= l.weight(len(l.recent[0].Data))
	l.recent[0] = raft.Log{}
	l.recent = l.recent[1:]
}

// DeleteRange drops a tail that conflicts with the leader's log. Raft has no
// other use for it, because it neither takes nor installs snapshots.
func (l *logStore) DeleteRange(from, to uint64) error {
	l.mu.Lock()
	if first, last := l.first, l.next()-1; from < first || from > to || to != last {
		l.mu.Unlock()
		return fmt.Errorf("entries %d to %d are no tail of %d to %d", from, to, first, last)
	}
	l.offsets = l.offsets[:from-l.first+1]
	l.recent, l.recentWeight = nil, 0
	l.mu.Unlock()
	return l.db.DeleteRange(entryKey(l.shard, from), entryKey(l.shard, to+1), pebble.Sync)
}

// dropBefore makes index the first entry. The state must be flushed that far.
func (l *logStore) dropBefore(index uint64) error {
	l.mu.Lock()
	first := l.first
	if index <= first {
		l.mu.Unlock()
		return nil
	}
	l.first, l.offsets = index, l.offsets[index-first:]
	for len(l.recent) > 0 && l.recent[0].Index < index {
		l.evict()
	}
	l.mu.Unlock()
	return l.db.DeleteRange(entryKey(l.shard, first), entryKey(l.shard, index), pebble.NoSync)
}

// back returns the earliest entry that lies at most weight before entry index.
func (l *logStore) back(index uint64, weight int64) uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, _ := slices.BinarySearch(l.offsets, l.offsets[max(index, l.first)-l.first]-weight) // another trim may have passed it
	return l.first + uint64(i)
}

// align makes the log continue the state, before Raft starts. They differ only
// after a snapshot: then the log is too short, or holds a tail that never
// committed, and all of it gives way to one entry that stands for the snapshot.
func (l *logStore) align(state pebble.Reader) error {
	at, err := readPosition(state)
	if err != nil {
		return err
	}
	if continues, err := l.continues(at); continues || err != nil {
		return err
	}
	batch := l.db.NewBatch()
	defer batch.Close()
	if err := batch.DeleteRange(entryKey(l.shard, 0), entryKey(l.shard, maxIndex), nil); err != nil {
		return err
	}
	l.mu.Lock()
	l.first, l.offsets, l.recent, l.recentWeight = at.Index, []int64{0}, nil, 0
	l.mu.Unlock()
	return l.commit(batch, &raft.Log{Index: at.Index, Term: at.Term, Type: raft.LogNoop})
}

// continues reports whether the log goes on from where a state stands.
func (l *logStore) continues(at *raft.SnapshotMeta) (bool, error) {
	if l.first > max(at.Index, 1) {
		return false, fmt.Errorf("the state ends at entry %d, but the Raft log starts at %d: files are missing", at.Index, l.first)
	}
	if at.Index == 0 {
		return true, nil
	}
	var entry raft.Log
	err := l.GetLog(at.Index, &entry)
	if errors.Is(err, raft.ErrLogNotFound) {
		return false, nil
	}
	return err == nil && entry.Term == at.Term, err
}

// appendSoleVoter appends, in a new term, a configuration with one member. Raft
// must not be running.
func (l *logStore) appendSoleVoter(id NodeID) error {
	term, err := l.stable.GetUint64(keyTerm)
	if err != nil {
		return err
	}
	term++
	batch := l.db.NewBatch()
	defer batch.Close()
	if err := errors.Join(
		batch.Set(l.stable.key(keyTerm), binary.BigEndian.AppendUint64(nil, term), nil),
		batch.Set(l.stable.key(keyReplica), []byte(replicaLive), nil),
	); err != nil {
		return err
	}
	return l.commit(batch, &raft.Log{Index: l.last() + 1, Term: term, Type: raft.LogConfiguration, Data: soleVoterConfiguration(id)})
}
