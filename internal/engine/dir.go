package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// formatVersion covers all that is stored: keys, commands, messages and the catalogue. A release that
// changes any of them raises it, and migrates older directories in claimDir.
const formatVersion = 1

const formatLine = "grainmill data format %d\n"

// claimDir locks a data directory, and checks its format or gives it one.
func claimDir(files vfs.FS, dir string) (io.Closer, error) {
	if err := makeDir(files, dir); err != nil {
		return nil, fmt.Errorf("create data directory: %w", err)
	}
	lock, err := files.Lock(files.PathJoin(dir, "LOCK"))
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("lock data directory: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("data directory %s is in use by another server (%w)", dir, err)
	}
	if err := checkFormat(files, dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

func checkFormat(files vfs.FS, dir string) error {
	path := files.PathJoin(dir, "FORMAT")
	f, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return writeAtomically(files, path, strings.NewReader(fmt.Sprintf(formatLine, formatVersion)))
	} else if err != nil {
		return fmt.Errorf("read format: %w", err)
	}
	defer f.Close()
	var version int
	if _, err := fmt.Fscanf(f, formatLine, &version); err != nil {
		return fmt.Errorf("%s does not name a Grainmill data format: %w", path, err)
	}
	if version != formatVersion {
		return fmt.Errorf("data directory %s has format %d, and this version of Grainmill reads format %d: use a newer one", dir, version, formatVersion)
	}
	return nil
}

func writeAtomically(files vfs.FS, path string, content io.Reader) error {
	f, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := files.Rename(path+".new", path); err != nil {
		return err
	}
	return syncDir(files, files.PathDir(path))
}

// makeDir is MkdirAll for a directory that must still be there after a power loss.
func makeDir(files vfs.FS, dir string) error {
	parent := files.PathDir(filepath.Clean(dir))
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	return cmp.Or(makeDir(files, parent), files.MkdirAll(dir, 0o700), syncDir(files, parent))
}

func syncDir(files vfs.FS, path string) error {
	dir, err := files.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
