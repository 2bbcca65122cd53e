package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/store"
)

// FormatVersion covers all that is stored: keys, commands, messages and the catalogue. A release that
// changes any of them raises it, and migrates older directories in claimDir.
const FormatVersion = 1

const formatLine = "grainmill data format %d\n"

// Files of a data directory.
const (
	LockFile       = "LOCK"
	UnfinishedFile = "UNFINISHED" // while a restore or a recovery fills the directory
	formatFile     = "FORMAT"
)

// claimDir locks a data directory, and checks its format or gives it one.
func claimDir(files vfs.FS, dir string) (io.Closer, error) {
	if err := store.MakeDir(files, dir); err != nil {
		return nil, fmt.Errorf("create data directory: %w", err)
	}
	lock, err := LockDir(files, dir)
	if err != nil {
		return nil, err
	}
	if err = CheckFormat(files, dir); errors.Is(err, fs.ErrNotExist) {
		err = WriteFormat(files, dir)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// LockDir keeps every other process out of a data directory.
func LockDir(files vfs.FS, dir string) (io.Closer, error) {
	lock, err := files.Lock(files.PathJoin(dir, LockFile))
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("lock data directory: %w", err)
	} else if err != nil {
		return nil, fmt.Errorf("data directory %s is in use by another server (%w)", dir, err)
	}
	return lock, nil
}

// WriteFormat marks a directory as holding this release's format.
func WriteFormat(files vfs.FS, dir string) error {
	return store.WriteFile(files, files.PathJoin(dir, formatFile), fmt.Appendf(nil, formatLine, FormatVersion))
}

// CheckFormat refuses a directory that this release cannot read. The error for a new one is fs.ErrNotExist.
func CheckFormat(files vfs.FS, dir string) error {
	if _, err := files.Stat(files.PathJoin(dir, UnfinishedFile)); err == nil {
		return fmt.Errorf("data directory %s is left from a restore or recovery that did not finish: empty it, and run that again", dir)
	}
	path := files.PathJoin(dir, formatFile)
	f, err := files.Open(path)
	if err != nil {
		return fmt.Errorf("read format: %w", err)
	}
	defer f.Close()
	var version int
	if _, err := fmt.Fscanf(f, formatLine, &version); err != nil {
		return fmt.Errorf("%s does not name a Grainmill data format: %w", path, err)
	}
	if version != FormatVersion {
		return fmt.Errorf("data directory %s has format %d, and this version of Grainmill reads format %d: use a newer one", dir, version, FormatVersion)
	}
	return nil
}
