package shard

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"
)

// A snapshot travels as records in key order, and then a CRC of them all. A
// record is the lengths of a key and a value, four bytes each, and then the two.
const (
	recordHeaderBytes = 8
	checksumBytes     = 4
	streamBufferBytes = 256 << 10
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// snapshotStore is a raft.SnapshotStore that stores nothing: the one snapshot
// is the state as it stands.
type snapshotStore struct{ db *pebble.DB }

func (s snapshotStore) List() ([]*raft.SnapshotMeta, error) {
	view := s.db.NewSnapshot()
	defer view.Close()
	at, err := readPosition(view)
	if err != nil || at.Index == 0 {
		return nil, err
	}
	return []*raft.SnapshotMeta{at}, nil
}

// Open leaves the size for transport.InstallSnapshot to fill in.
func (s snapshotStore) Open(string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	view := s.db.NewSnapshot()
	at, err := readPosition(view)
	if err != nil {
		return nil, nil, errors.Join(err, view.Close())
	}
	im := &image{view: view}
	im.PipeReader, im.pipe = io.Pipe()
	return at, im, nil
}

func (snapshotStore) Create(raft.SnapshotVersion, uint64, uint64, raft.Configuration, uint64, raft.Transport) (raft.SnapshotSink, error) {
	return nil, errOwnSnapshots
}

// image streams one view of the state.
type image struct {
	*io.PipeReader
	pipe   *io.PipeWriter
	view   *pebble.Snapshot
	writer sync.WaitGroup
	closed sync.Once
}

// start measures the stream, without reading large values, and sets it going.
func (im *image) start(ctx context.Context) (size int64, err error) {
	err = im.each(func(it *pebble.Iterator) error {
		value := it.LazyValue()
		size += int64(recordHeaderBytes + len(it.Key()) + value.Len())
		return ctx.Err()
	})
	if err != nil {
		return 0, err
	}
	im.writer.Go(func() { im.pipe.CloseWithError(im.write()) })
	return size + checksumBytes, nil
}

func (im *image) write() error {
	sum := crc32.New(castagnoli)
	w := bufio.NewWriterSize(io.MultiWriter(sum, im.pipe), streamBufferBytes)
	var head []byte
	err := im.each(func(it *pebble.Iterator) error {
		value, err := it.ValueAndErr()
		if err != nil {
			return err
		}
		head = binary.BigEndian.AppendUint32(head[:0], uint32(len(it.Key())))
		head = binary.BigEndian.AppendUint32(head, uint32(len(value)))
		head = append(head, it.Key()...)
		if _, err := w.Write(head); err != nil {
			return err
		}
		_, err = w.Write(value)
		return err
	})
	if err := errors.Join(err, w.Flush()); err != nil {
		return err
	}
	_, err = im.pipe.Write(sum.Sum(nil))
	return err
}

func (im *image) each(visit func(*pebble.Iterator) error) error {
	it, err := im.view.NewIter(nil)
	if err != nil {
		return err
	}
	for it.First(); it.Valid() && err == nil; it.Next() {
		err = visit(it)
	}
	return errors.Join(err, it.Close())
}

func (im *image) Close() (err error) {
	im.closed.Do(func() {
		im.PipeReader.Close()
		im.writer.Wait()
		err = im.view.Close()
	})
	return err
}
