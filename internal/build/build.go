// Package build makes an app's plugins from source with the Go toolchain, and notices when the source changes.
package build

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/fault"
)

// Bundle is an app that is ready to deploy.
type Bundle struct {
	File     string
	Source   []byte
	App      *app.App
	Binaries []string // one for each of App.Plugins
	dir      string
}

// Load reads and checks an app file, or the app.yaml in a directory, and builds its plugins. Close the
// bundle to delete the binaries.
func Load(ctx context.Context, path string) (*Bundle, error) {
	file, source, err := appfile.Read(path)
	if err != nil {
		return nil, err
	}
	return FromSource(ctx, file, source)
}

// FromSource is Load for a file that has been read. Its plugins' paths are relative to its directory.
func FromSource(ctx context.Context, file string, source []byte) (*Bundle, error) {
	a, err := appfile.Parse(file, source)
	if err != nil {
		return nil, err
	}
	b := &Bundle{File: file, Source: source, App: a}
	for _, plugin := range a.Plugins {
		binary, err := b.binary(ctx, pluginPath(file, plugin))
		if err != nil {
			b.Close()
			return nil, fault.Invalid.Errorf("%s: plugin %s: %w", file, plugin.Path, err)
		}
		b.Binaries = append(b.Binaries, binary)
	}
	return b, nil
}

// Close deletes what was built.
func (b *Bundle) Close() { _ = os.RemoveAll(b.dir) }

func pluginPath(file string, plugin app.Plugin) string {
	if filepath.IsAbs(plugin.Path) {
		return plugin.Path
	}
	return filepath.Join(filepath.Dir(file), plugin.Path)
}

// goPackage returns where to run the go command for a plugin, and on what. For a binary, dir is empty.
func goPackage(path string) (dir, pattern string, err error) {
	switch info, err := os.Stat(path); {
	case err != nil:
		return "", "", fmt.Errorf("%w; name a Go main package or a binary, relative to the app file", err)
	case info.IsDir():
		return path, ".", nil
	case filepath.Ext(path) == ".go":
		return filepath.Dir(path), "./" + filepath.Base(path), nil
	}
	return "", "", nil
}

func (b *Bundle) binary(ctx context.Context, path string) (string, error) {
	dir, pattern, err := goPackage(path)
	if err != nil || dir == "" {
		return path, err
	}
	if b.dir == "" {
		temp, err := os.MkdirTemp("", "grainmill-build-")
		if err != nil {
			return "", err
		}
		if b.dir, err = filepath.Abs(temp); err != nil {
			return "", err
		}
	}
	binary := filepath.Join(b.dir, "plugin"+strconv.Itoa(len(b.Binaries)))
	// -w leaves out DWARF, which stack traces do not need.
	_, err = goCommand(ctx, dir, "build", "-buildvcs=false", "-ldflags=-w", "-o", binary, pattern)
	if err == nil {
		err = checkMain(binary)
	}
	return binary, err
}

// checkMain notices a package that is not main, for which go build writes an archive instead of failing.
func checkMain(binary string) error {
	if info, err := os.Stat(binary); err != nil || info.Mode()&0o100 == 0 {
		return errors.New("it is not a main package; give it a func main that calls handler.Serve")
	}
	return nil
}

func goCommand(ctx context.Context, dir string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.WaitDelay = dir, time.Second
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	switch {
	case err == nil:
		return out, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case errors.Is(err, exec.ErrNotFound):
		return nil, errors.New("building it needs the go command on PATH; install Go, or name a built binary under plugins")
	}
	return nil, fmt.Errorf("go %s in %s: %w\n%s", args[0], dir, err, bytes.TrimSpace(stderr.Bytes()))
}
