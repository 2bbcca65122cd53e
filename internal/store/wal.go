package store

import (
	"errors"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// zeroingFS writes zeros ahead of a write-ahead log that grows by small writes. A sync that changes a file's size
// must write its metadata too, which takes half as long again. To Pebble the zeros are like the old content of a
// log that it has reused.
type zeroingFS struct{ vfs.FS }

const (
	smallWrite  = 8 << 10
	smallWrites = 16 // in a row
)

var zeros [256 << 10]byte

func (fs zeroingFS) Create(path string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.Create(path, category)
	if err != nil || !strings.HasSuffix(path, ".log") {
		return f, err
	}
	return &zeroingFile{File: f}, nil
}

func (fs zeroingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	f, err := fs.FS.ReuseForWrite(from, to, category)
	if err != nil {
		return nil, err
	}
	info, err := f.Stat()
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return &zeroingFile{File: f, size: info.Size()}, nil
}

func (fs zeroingFS) Unwrap() vfs.FS { return fs.FS }

type zeroingFile struct {
	vfs.File
	written, size int64
	small         int
}

func (f *zeroingFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	if f.small++; n > smallWrite {
		f.small = 0
	}
	if f.written += int64(n); err == nil && f.written > f.size && f.small >= smallWrites {
		f.size = f.written + int64(len(zeros))
		_, err = f.WriteAt(zeros[:], f.written)
	}
	return n, err
}
