package store

import (
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/meter"
)

// MeteredFS counts the bytes written to a filesystem, and times the syncs of its files and directories.
type MeteredFS struct {
	vfs.FS
	Written atomic.Uint64
	Syncs   meter.Timer
}

// Unwrap implements vfs.FS.
func (fs *MeteredFS) Unwrap() vfs.FS { return fs.FS }

// Create implements vfs.FS.
func (fs *MeteredFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.metered(fs.FS.Create(path, category))
}

// OpenReadWrite implements vfs.FS.
func (fs *MeteredFS) OpenReadWrite(path string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	return fs.metered(fs.FS.OpenReadWrite(path, category, options...))
}

// ReuseForWrite implements vfs.FS.
func (fs *MeteredFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return fs.metered(fs.FS.ReuseForWrite(from, to, category))
}

// OpenDir implements vfs.FS.
func (fs *MeteredFS) OpenDir(path string) (vfs.File, error) { return fs.metered(fs.FS.OpenDir(path)) }

func (fs *MeteredFS) metered(f vfs.File, err error) (vfs.File, error) {
	if err != nil {
		return nil, err
	}
	return meteredFile{f, fs}, nil
}

type meteredFile struct {
	vfs.File
	fs *MeteredFS
}

func (f meteredFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.fs.Written.Add(uint64(n))
	return n, err
}

func (f meteredFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.File.WriteAt(p, offset)
	f.fs.Written.Add(uint64(n))
	return n, err
}

func (f meteredFile) Sync() error {
	defer f.fs.Syncs.Since(time.Now())
	return f.File.Sync()
}

func (f meteredFile) SyncData() error {
	defer f.fs.Syncs.Since(time.Now())
	return f.File.SyncData()
}
