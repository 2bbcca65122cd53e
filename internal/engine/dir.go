package engine

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/store"
)

// formatVersion covers all that is stored: keys, commands, messages and the catalogue. A release that
// changes any of them raises it, and migrates older directories in claimDir.
const formatVersion = 1

const formatLine = "grainmill data format %d\n"

// claimDir locks a data directory, and checks its format or gives it one.
func claimDir(files vfs.FS, dir string) (io.Closer, error) {
	if err := store.MakeDir(files, dir); err != nil {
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
		return store.WriteFile(files, path, fmt.Appendf(nil, formatLine, formatVersion))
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
