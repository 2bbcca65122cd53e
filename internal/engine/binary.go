package engine

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
)

// The catalogue has the plugins' binaries, and the files under plugins/ are only a cache. They have these
// names, and any other file there is left alone.
var (
	wholeBinary   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	partialBinary = regexp.MustCompile(`^new-[0-9]+$`)
)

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
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	if err := e.roomForBinary(f); err != nil {
		return "", err
	}
	if _, err := e.node.Sync(ctx); err != nil {
		return "", err
	}
	return hash, e.read(func() error {
		return catalog.StoreBinary(e.node.CatalogDB(), hash, f, func(b *pebble.Batch) error {
			_, err := e.node.Propose(ctx, catalog.Write(b))
			return err
		})
	})
}

// checkBinaries returns fault.ErrStale unless the catalogue has a version's binaries. Only a coordinator drops any.
func (e *Engine) checkBinaries(a *app.App) error {
	for _, p := range a.Plugins {
		if p.Hash == "" {
			continue
		}
		if err := e.read(func() error { return catalog.CopyBinary(e.node.CatalogDB(), p.Hash, io.Discard) }); errors.Is(err, catalog.ErrNoBinary) {
			return fault.ErrStale
		} else if err != nil {
			return err
		}
	}
	return nil
}

// dropBinaries takes the binaries of versions that have ended, or never began, out of the catalogue.
func (e *Engine) dropBinaries(ctx context.Context, versions ...*app.App) {
	released := map[string]bool{}
	for _, a := range versions {
		for _, p := range a.Plugins {
			released[p.Hash] = true
		}
	}
	var b pebble.Batch
	state, err := e.node.Sync(ctx)
	if err == nil {
		err = e.read(func() error { return state.DropBinaries(e.node.CatalogDB(), &b, released) })
	}
	if err == nil && !b.Empty() {
		_, err = e.node.Propose(ctx, catalog.Write(&b))
	}
	if err != nil && ctx.Err() == nil {
		e.config.Logger.Warn("old plugin binaries remain until a later deploy", "error", err)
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
	err = e.read(func() error { return catalog.CopyBinary(e.node.CatalogDB(), hash, f) })
	if err := errors.Join(err, f.Chmod(0o700), f.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(f.Name(), path)
}

// removeBinaries deletes the files that neither the catalogue nor a program needs.
func (e *Engine) removeBinaries() {
	e.mu.Lock()
	defer e.mu.Unlock()
	needed := e.node.Catalog().Binaries()
	for _, p := range e.programs {
		for _, plugin := range p.app.Plugins {
			needed[plugin.Hash] = true
		}
	}
	e.removePluginFiles(func(name string) bool { return wholeBinary.MatchString(name) && !needed[name] })
}

// removePluginFiles ignores errors: there may be no directory yet, and what stays is tried again.
func (e *Engine) removePluginFiles(unwanted func(name string) bool) {
	names, _ := e.config.FS.List(e.pluginDir())
	for _, name := range names {
		if unwanted(name) {
			_ = e.config.FS.Remove(filepath.Join(e.pluginDir(), name))
		}
	}
}
