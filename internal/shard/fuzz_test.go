package shard

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// The input is tried as a snapshot's records, under a right checksum and a wrong one.
func FuzzSnapshot(f *testing.F) {
	accepts := func(records []byte, damage uint32) bool {
		stream := binary.BigEndian.AppendUint32(slices.Clone(records), crc32.Checksum(records, castagnoli)^damage)
		tables := &tableSet{fs: vfs.NewMem(), tableBytes: 1}
		defer tables.abandon()
		return receive(bytes.NewReader(stream), int64(len(stream)), tables) == nil
	}
	whole := []byte("\x00\x00\x00\x01\x00\x00\x00\x02axy\x00\x00\x00\x01\x00\x00\x00\x00b")
	if !accepts(whole, 0) {
		f.Fatal("a whole snapshot is refused")
	}
	f.Add(whole)
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, records []byte) {
		if accepts(records, 0) && accepts(records[:len(records)-1], 0) {
			t.Error("a snapshot is whole without its last byte")
		}
		if accepts(records, 1) {
			t.Error("a wrong checksum passes")
		}
	})
}
