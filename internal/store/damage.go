package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/sstable"
	"github.com/cockroachdb/pebble/v2/sstable/blob"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// blobCheckingFS stops the process, and names the file, when a blob file has a damaged footer.
// Pebble would panic, and not say where. It is used by pointer, as an ingest compares file systems.
type blobCheckingFS struct {
	vfs.FS
	stop func(error)
}

func (fs *blobCheckingFS) Open(path string, opts ...vfs.OpenOption) (vfs.File, error) {
	if strings.HasSuffix(path, ".blob") {
		if err := checkBlobFile(fs.FS, path); err != nil {
			fs.stop(fmt.Errorf("read %s: %w", path, err))
		}
	}
	return fs.FS.Open(path, opts...)
}

func (fs *blobCheckingFS) Unwrap() vfs.FS { return fs.FS }

func checkBlobFile(fs vfs.FS, path string) error {
	f, err := fs.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	readable, err := sstable.NewSimpleReadable(f)
	if err == nil {
		_, err = blob.NewFileReader(context.Background(), readable, blob.FileReaderOptions{})
	}
	return err
}

// checkMarker refuses tables that have no manifest. Pebble would start a new database, and delete them.
func checkMarker(fs vfs.FS, dir string) error {
	names, _ := fs.List(dir) // Pebble makes the directory, or reports why it cannot
	if slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".sst") }) &&
		!slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, manifestMarker) }) {
		return errors.New("it has tables, but the file " + manifestMarker + "* is missing")
	}
	return nil
}

// countBlobFiles notices a missing one, which Pebble would look for only when it is read, and then panic.
func countBlobFiles(db *pebble.DB, fs vfs.FS, dir string) (err error) {
	for range 3 { // a compaction may come between the two counts
		var names []string
		live := int(db.Metrics().BlobFiles.LiveCount)
		if names, err = fs.List(dir); err != nil {
			return err
		}
		found := len(slices.DeleteFunc(names, func(name string) bool { return !strings.HasSuffix(name, ".blob") }))
		if found >= live {
			return nil
		}
		err = fmt.Errorf("%d of its %d blob files are missing", live-found, live)
	}
	return err
}
