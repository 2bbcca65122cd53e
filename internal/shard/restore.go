package shard

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/objstorage/objstorageprovider"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"

	"github.com/grainmill/grainmill/internal/store"
)

// install replaces the state with a leader's snapshot.
//
// Raft never sees the call. It would keep a tail of the log that conflicts with
// the snapshot, or its cached idea of one, and then ask for snapshots without end
// or apply entries that never committed (hashicorp/raft#697). Instead the
// snapshot is received while Raft runs on, and swapped in while it is stopped.
// What follows is an ordinary start, the same as after a crash at that point.
func (s *Shard[R]) install(req *raft.InstallSnapshotRequest, data io.Reader) (*raft.InstallSnapshotResponse, error) {
	s.restoring.Lock()
	defer s.restoring.Unlock()
	// A heartbeat has Raft adopt the sender's term, or refuse it.
	answer, err := s.node.Load().deliver(&raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term})
	if err != nil {
		return nil, err
	}
	current := answer.(*raft.AppendEntriesResponse)
	resp := &raft.InstallSnapshotResponse{RPCHeader: current.RPCHeader, Term: current.Term, Success: current.Success}
	if !current.Success || req.LastLogIndex <= s.fsm.applied.Load() {
		return resp, nil
	}

	if req.Size > s.host.Disk.Spare() {
		return nil, errNoSpace
	}
	fs, dir := s.host.config.FS, s.host.incomingDir(s.id)
	defer func() { _ = fs.RemoveAll(dir) }() // or else at the next Open
	if err := fs.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	tables := &tableSet{fs: fs, dir: dir, tableBytes: uint64(4 * s.host.config.MemTableBytes)}
	defer tables.abandon()
	if err := receive(data, req.Size, tables); err != nil {
		return nil, fmt.Errorf("receive snapshot: %w", err)
	}
	if err := s.swap(req.LastLogIndex, tables); err != nil {
		s.host.store.Stop(fmt.Errorf("%s: install snapshot: %w", Name(s.id), err))
	}
	resp.Term = s.node.Load().raft.CurrentTerm()
	return resp, nil
}

func (s *Shard[R]) swap(index uint64, tables *tableSet) error {
	s.node.Load().stop()
	// The log may have got there meanwhile, and state never goes back.
	if index > s.fsm.applied.Load() {
		if err := tables.replace(s.db); err != nil {
			return err
		}
		if err := s.log.align(s.db); err != nil {
			return err
		}
		if err := s.fsm.load(); err != nil {
			return err
		}
		s.logger.Info("installed a snapshot", "index", index)
	}
	return s.startNode()
}

// receive copies a stream of the given size into tables, a record at a time.
func receive(data io.Reader, size int64, tables *tableSet) error {
	sum := crc32.New(castagnoli)
	left := size - checksumBytes
	r := bufio.NewReaderSize(io.TeeReader(io.LimitReader(data, left), sum), streamBufferBytes)
	var head [recordHeaderBytes]byte
	var record []byte
	for left > 0 {
		if _, err := io.ReadFull(r, head[:]); err != nil {
			return err
		}
		keyLength := int64(binary.BigEndian.Uint32(head[:]))
		length := keyLength + int64(binary.BigEndian.Uint32(head[4:]))
		if left -= recordHeaderBytes + length; left < 0 {
			return errors.New("a record runs past the end")
		}
		record = slices.Grow(record[:0], int(length))[:length]
		if _, err := io.ReadFull(r, record); err != nil {
			return err
		}
		if err := tables.add(record[:keyLength], record[keyLength:]); err != nil {
			return err
		}
	}
	if _, err := io.ReadFull(data, head[:checksumBytes]); err != nil {
		return err
	}
	if len(tables.paths) == 0 || !bytes.Equal(head[:checksumBytes], sum.Sum(nil)) {
		return errors.New("wrong checksum")
	}
	return nil
}

// tableSet writes records to tables that together replace a database. Each table
// also deletes its stretch of keys, which touches only what is older. An excise
// would be cheaper, but takes data away from open Pebble snapshots.
type tableSet struct {
	fs         vfs.FS
	dir        string
	tableBytes uint64

	paths       []string
	open        *sstable.Writer
	start, last []byte // where the open table's stretch starts, and its last key
}

func (t *tableSet) add(key, value []byte) error {
	if t.open != nil && t.open.Raw().EstimatedSize() >= t.tableBytes {
		if err := t.finish(key); err != nil {
			return err
		}
	}
	if t.open == nil {
		path := t.fs.PathJoin(t.dir, fmt.Sprintf("%d.sst", len(t.paths)))
		file, err := t.fs.Create(path, vfs.WriteCategoryUnspecified)
		if err != nil {
			return err
		}
		// Small syncs along the way do not hold up those of the Raft log.
		file = vfs.NewSyncingFile(file, vfs.SyncingFileOptions{BytesPerSync: 512 << 10})
		t.paths = append(t.paths, path)
		t.open = sstable.NewWriter(objstorageprovider.NewFileWritable(file), store.TableOptions())
	}
	t.last = append(t.last[:0], key...)
	return t.open.Set(key, value)
}

func (t *tableSet) finish(end []byte) error {
	table, start := t.open, t.start
	t.open, t.start = nil, bytes.Clone(end)
	if start == nil {
		start = []byte{0} // the least key of this package; a Machine has no empty key
	}
	return errors.Join(table.DeleteRange(start, t.start), table.Close())
}

func (t *tableSet) abandon() {
	if t.open != nil {
		t.open.Close()
	}
}

// replace swaps the tables in, atomically and durably. Nothing else may write to db.
func (t *tableSet) replace(db *pebble.DB) error {
	it, err := db.NewIter(nil)
	if err != nil {
		return err
	}
	if it.Last() && bytes.Compare(it.Key(), t.last) > 0 {
		t.last = bytes.Clone(it.Key())
	}
	if err := errors.Join(it.Close(), t.finish(append(t.last, 0))); err != nil {
		return err
	}
	// Tables that overlap a memtable would be queued behind it, and without a
	// write-ahead log nothing would record that they were.
	if err := db.Flush(); err != nil {
		return err
	}
	return db.Ingest(context.Background(), t.paths)
}
