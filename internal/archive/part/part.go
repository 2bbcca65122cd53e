// Package part packs a state's keys and values into the parts of a backup. A part is Zstandard over records,
// and a record is the lengths of a key and a value, as varints, and then the two.
package part

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/keys"
)

const (
	// targetBytes is the size at which a part ends. Its last record may take it far past that.
	targetBytes = 1 << 20
	mostBytes   = 1 << 30
)

var (
	encoder = sync.OnceValues(func() (*zstd.Encoder, error) {
		return zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false), zstd.WithWindowSize(targetBytes))
	})
	decoder = sync.OnceValues(func() (*zstd.Decoder, error) { return zstd.NewReader(nil, zstd.WithDecoderMaxMemory(mostBytes)) })
)

func appendLengths(b []byte, key, value int) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(b, uint64(key)), uint64(value))
}

// Measure returns the sum of the sizes of the parts that Pack would make. It reads no large value.
func Measure(ctx context.Context, db pebble.Reader, bounds *pebble.IterOptions) (size int64, _ error) {
	it, err := db.NewIter(bounds)
	if err != nil {
		return 0, err
	}
	lengths := make([]byte, 0, 2*binary.MaxVarintLen64)
	for ok := it.First(); ok && ctx.Err() == nil; ok = it.Next() {
		value := it.LazyValue()
		size += int64(len(appendLengths(lengths, len(it.Key()), value.Len())) + len(it.Key()) + value.Len())
	}
	return size, errors.Join(it.Close(), context.Cause(ctx))
}

// Pack gives send the keys within the bounds, in order, as parts that it may keep.
func Pack(db pebble.Reader, bounds *pebble.IterOptions, group uint32, send func(archive.Part) error) error {
	z, err := encoder()
	if err != nil {
		return err
	}
	var records []byte
	flush := func() {
		err = send(archive.Part{Group: group, Size: uint32(len(records)), Data: z.EncodeAll(records, make([]byte, 0, len(records)/2))})
		records = records[:0]
	}
	if err := keys.Walk(db, bounds, func(key, value []byte) bool {
		if records = append(append(appendLengths(records, len(key), len(value)), key...), value...); len(records) >= targetBytes {
			flush()
		}
		return err == nil
	}); err != nil {
		return err
	}
	if len(records) > 0 {
		flush()
	}
	return err
}

// Records is a part without its compression.
type Records []byte

// Unpack undoes a part's compression.
func Unpack(p archive.Part) (Records, error) {
	z, err := decoder()
	if err != nil {
		return nil, err
	}
	records, err := z.DecodeAll(p.Data, make([]byte, 0, min(p.Size, 2*targetBytes)))
	if err != nil || len(records) != int(p.Size) {
		return nil, fmt.Errorf("%w: a part does not decompress", archive.ErrDamaged)
	}
	return records, nil
}

// Each calls visit for each record, until it fails.
func (r Records) Each(visit func(key, value []byte) error) error {
	for len(r) > 0 {
		key, n := binary.Uvarint(r)
		value, m := binary.Uvarint(r[max(n, 0):])
		if n <= 0 || m <= 0 || max(key, value) > mostBytes || key+value > uint64(len(r)-n-m) {
			return fmt.Errorf("%w: a record runs past its part", archive.ErrDamaged)
		}
		r = r[n+m:]
		if err := visit(r[:key], r[key:key+value]); err != nil {
			return err
		}
		r = r[key+value:]
	}
	return nil
}
