package store

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// SyncDir makes the creations and removals in a directory durable.
func SyncDir(fs vfs.FS, path string) error {
	dir, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

const manifestMarker = "marker.manifest."

// orderedFS makes a new manifest's name durable before the marker that points
// to it is created. Pebble syncs their directory once for both, and a power cut
// that keeps only the marker leaves a database that cannot be opened.
type orderedFS struct{ vfs.FS }

func (fs orderedFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if strings.HasPrefix(fs.PathBase(path), manifestMarker) {
		if err := SyncDir(fs.FS, fs.PathDir(path)); err != nil {
			return nil, err
		}
	}
	return fs.FS.Create(path, category)
}

func (fs orderedFS) Unwrap() vfs.FS { return fs.FS }
