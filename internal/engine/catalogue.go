package engine

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// The catalogue is in shard 0: each app's current version, and the binaries of its plugins by hash. So a
// restart needs neither the source nor a toolchain, and the files under plugins/ are only a cache.

func readApps(db pebble.Reader) (apps []*app.App, _ error) {
	var parseErr error
	bounds := keys.Apps.All()
	bounds.LowerBound = keys.Apps.Of(1)
	err := keys.Walk(db, bounds, func(_, stored []byte) bool {
		apps = append(apps, new(app.App))
		parseErr = json.Unmarshal(stored, apps[len(apps)-1])
		return parseErr == nil
	})
	if err = errors.Join(err, parseErr); err != nil {
		return nil, fmt.Errorf("read catalogue: %w", err)
	}
	return apps, nil
}

func readLastID(db pebble.Reader) (uint32, error) {
	stored, err := keys.Get(db, keys.Apps.Of(0))
	r := wire.NewReader(stored)
	return r.Uint32(), err
}

func stageApp(b *pebble.Batch, a *app.App, lastID uint32) error {
	stored, err := json.Marshal(a)
	keys.Set(b, keys.Apps.Of(a.ID), stored)
	keys.Set(b, keys.Apps.Of(0), wire.AppendUint(nil, uint64(lastID)))
	return err
}

const binaryChunk = 1 << 20

// binaryKey is where a binary's chunks start. The key itself is written last, to say that all are there.
func binaryKey(hash string) []byte { return append(keys.Binaries.Of(0), hash...) }

func hashFile(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	h := sha256.New()
	_, err = io.Copy(h, f)
	return hex.EncodeToString(h.Sum(nil)), err
}

// storeBinary puts a file in the catalogue, unless it is there, and returns its hash.
func (e *Engine) storeBinary(ctx context.Context, path string) (string, error) {
	hash, err := hashFile(path)
	if err != nil {
		return "", err
	}
	if whole, err := keys.Get(e.db, binaryKey(hash)); whole != "" || err != nil {
		return hash, err
	}
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	chunk := make([]byte, binaryChunk)
	for i := uint32(0); ; i++ {
		n, err := io.ReadFull(f, chunk)
		last := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
		if err != nil && !last {
			return "", err
		}
		var b pebble.Batch
		keys.Set(&b, binary.BigEndian.AppendUint32(binaryKey(hash), i), chunk[:n])
		if last {
			keys.Set(&b, binaryKey(hash), []byte{1})
		}
		if err := e.write(ctx, &b); err != nil || last {
			return hash, err
		}
	}
}

func (e *Engine) pluginDir() string { return filepath.Join(e.config.Dir, "plugins") }

// extractBinary returns the path of a file that has the binary.
func (e *Engine) extractBinary(hash string) (string, error) {
	path, err := filepath.Abs(filepath.Join(e.pluginDir(), hash))
	if found, _ := hashFile(path); found == hash || err != nil {
		return path, err
	}
	if err := os.MkdirAll(e.pluginDir(), 0o700); err != nil {
		return "", err
	}
	// A child that is forked while the file is open would keep it from being run.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	f, err := os.CreateTemp(e.pluginDir(), "new-")
	if err != nil {
		return "", err
	}
	defer os.Remove(f.Name())
	var writeErr error
	h := sha256.New()
	bounds := &pebble.IterOptions{LowerBound: append(binaryKey(hash), 0), UpperBound: append(binaryKey(hash), 0xff)}
	err = keys.Walk(e.db, bounds, func(_, chunk []byte) bool {
		_, writeErr = io.MultiWriter(f, h).Write(chunk)
		return writeErr == nil
	})
	err = errors.Join(err, writeErr, f.Chmod(0o700), f.Close())
	if err == nil && hex.EncodeToString(h.Sum(nil)) != hash {
		err = errors.New("the stored binary is damaged: deploy the app again")
	}
	if err != nil {
		return "", err
	}
	return path, os.Rename(f.Name(), path)
}

// dropUnusedBinaries removes the binaries that no app's current version has.
func (e *Engine) dropUnusedBinaries() error {
	used := map[string]bool{}
	for _, a := range e.Apps() {
		for _, p := range a.Plugins {
			used[p.Hash] = true
		}
	}
	var b pebble.Batch
	for bounds := keys.Binaries.All(); ; {
		var hash string
		err := keys.Walk(e.db, bounds, func(key, _ []byte) bool {
			hash = string(key[keys.PrefixSize:][:2*sha256.Size])
			return false
		})
		if err != nil {
			return err
		}
		if hash == "" {
			break
		}
		bounds.LowerBound = []byte(cell.PrefixEnd(string(binaryKey(hash))))
		if !used[hash] {
			keys.DeleteRange(&b, binaryKey(hash), bounds.LowerBound)
			_ = os.Remove(filepath.Join(e.pluginDir(), hash)) // it may never have been extracted
		}
	}
	if b.Empty() {
		return nil
	}
	return e.write(context.Background(), &b)
}
