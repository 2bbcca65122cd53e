package shard

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/testbed"
)

// journal is a Machine that stores each command under the next number, so that a
// command that is lost, doubled or out of place shows.
type journal struct {
	count atomic.Uint64
	loads atomic.Int32
}

var keyCount = []byte("g/count")

func journalKey(n uint64) []byte { return binary.BigEndian.AppendUint64([]byte("e"), n) }

func (j *journal) Load(db *pebble.DB) error {
	value, err := get(db, keyCount)
	count, _ := binary.Uvarint(value)
	j.count.Store(count)
	j.loads.Add(1)
	return err
}

func (j *journal) Apply(_ uint64, command []byte, batch *pebble.Batch) (uint64, error) {
	n := j.count.Load() + 1
	if err := batch.Set(journalKey(n), command, nil); err != nil {
		return 0, err
	}
	return n, batch.Set(keyCount, binary.AppendUvarint(nil, n), nil)
}

func (j *journal) Applied(n uint64) { j.count.Store(n) }

// command pads a name to a size.
func command(name string, size int) []byte {
	return append([]byte(name), bytes.Repeat([]byte{' '}, max(0, size-len(name)))...)
}

// names returns the names of a journal's commands, in order.
func names(t testing.TB, r pebble.Reader) (all []string) {
	t.Helper()
	it, err := r.NewIter(&pebble.IterOptions{LowerBound: []byte("e"), UpperBound: []byte("f")})
	check(t, err)
	for it.First(); it.Valid(); it.Next() {
		all = append(all, string(bytes.TrimRight(it.Value(), " ")))
	}
	check(t, it.Close())
	return all
}

var quiet = slog.New(slog.DiscardHandler)

var check = testbed.Check

// bounded returns a context that turns a hang into a failure.
func bounded(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	return ctx
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// openAlone opens a host and leads its shard 0.
func openAlone(t testing.TB, c Config) (*Host, *Shard[uint64]) {
	t.Helper()
	c.Logger = quiet
	c.ElectionTimeout = time.Hour // a sole voter must not wait for it
	h, err := OpenHost(c)
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	s, err := Open(h, 0, &journal{}, Found)
	check(t, err)
	_, err = s.Lead(bounded(t))
	check(t, err)
	return h, s
}

func proposeMany(t testing.TB, s *Shard[uint64], name string, count, size int) {
	t.Helper()
	ctx := bounded(t)
	for i := range count {
		_, err := s.Propose(ctx, command(fmt.Sprint(name, i), size))
		check(t, err)
	}
}
