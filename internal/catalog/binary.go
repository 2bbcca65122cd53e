package catalog

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"io"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// Plugins' binaries lie beside the state, in chunks, by the SHA-256 of their content. So a restart or a new
// node needs neither the source nor a toolchain. Before the chunks comes a mark: when a deploy last brought
// the binary.

const chunkBytes = 1 << 20

func markKey(hash string) []byte { return append(keys.Binaries.Of(0), hash...) }

// ErrNoBinary means that a binary is not there, or not whole.
var ErrNoBinary = errors.New("the stored binary is missing or damaged: deploy the app again")

// StoreBinary has write commit a binary, unless db shows that it is there.
func StoreBinary(db pebble.Reader, hash string, content io.Reader, write func(*pebble.Batch) error) error {
	if err := CopyBinary(db, hash, io.Discard); !errors.Is(err, ErrNoBinary) {
		return err
	}
	chunk := make([]byte, chunkBytes)
	for i := uint32(0); ; i++ {
		n, err := io.ReadFull(content, chunk)
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return err
		}
		var b pebble.Batch
		keys.Set(&b, binary.BigEndian.AppendUint32(markKey(hash), i), chunk[:n])
		keys.Set(&b, markKey(hash), wire.AppendUint(nil, uint64(time.Now().Unix())))
		if err := write(&b); err != nil || last {
			return err
		}
	}
}

// CopyBinary writes a binary to w, and checks its hash.
func CopyBinary(db pebble.Reader, hash string, w io.Writer) error {
	var writeErr error
	sum := sha256.New()
	bounds := &pebble.IterOptions{LowerBound: append(markKey(hash), 0), UpperBound: append(markKey(hash), 0xff)}
	err := keys.Walk(db, bounds, func(_, chunk []byte) bool {
		_, writeErr = io.MultiWriter(w, sum).Write(chunk)
		return writeErr == nil
	})
	if err = errors.Join(err, writeErr); err == nil && hex.EncodeToString(sum.Sum(nil)) != hash {
		return ErrNoBinary
	}
	return err
}

// Binaries returns the hashes of the binaries that the apps have.
func (s *State) Binaries() map[string]bool {
	used := map[string]bool{}
	for _, e := range s.Apps {
		for _, p := range e.App.Plugins {
			used[p.Hash] = true
		}
	}
	return used
}

// DropBinaries stages the removal of the binaries that no app has. One that is not among those released may
// be on its way to a deploy, and stays for an hour.
func (s *State) DropBinaries(db pebble.Reader, b *pebble.Batch, released map[string]bool) error {
	for bounds, used := keys.Binaries.All(), s.Binaries(); ; {
		var hash string
		var age time.Duration
		err := keys.Walk(db, bounds, func(key, stored []byte) bool {
			r := wire.NewReader(wire.View(stored))
			hash, age = string(key[keys.PrefixSize:][:2*sha256.Size]), time.Since(time.Unix(int64(r.Uint()), 0))
			return false
		})
		if err != nil || hash == "" {
			return err
		}
		bounds.LowerBound = []byte(cell.PrefixEnd(string(markKey(hash))))
		if !used[hash] && (released[hash] || age > time.Hour) {
			keys.DeleteRange(b, markKey(hash), bounds.LowerBound)
		}
	}
}
