package store

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// WriteFile replaces a file atomically and durably. Only its owner can read it.
func WriteFile(files vfs.FS, path string, content []byte) error {
	f, err := files.Create(path+".new", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	if f.Fd() != vfs.InvalidFd { // it is a real file
		err = os.Chmod(path+".new", 0o600)
	}
	if err == nil {
		_, err = f.Write(content)
	}
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := files.Rename(path+".new", path); err != nil {
		return err
	}
	return SyncDir(files, files.PathDir(path))
}

// ReadFile returns a file's content, which is nil if there is no such file.
func ReadFile(files vfs.FS, path string) ([]byte, error) {
	f, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	return io.ReadAll(f)
}

// MakeDir is MkdirAll for a directory that must still be there after a power loss.
func MakeDir(files vfs.FS, dir string) error {
	parent := files.PathDir(filepath.Clean(dir))
	if _, err := files.Stat(dir); !errors.Is(err, fs.ErrNotExist) || parent == dir {
		return err
	}
	return cmp.Or(MakeDir(files, parent), files.MkdirAll(dir, 0o700), SyncDir(files, parent))
}
