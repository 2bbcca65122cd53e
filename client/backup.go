package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/archive"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// BackupInfo describes a backup.
type BackupInfo struct {
	Time   int64 `json:"time"` // of the cut, in Unix milliseconds
	Shards int   `json:"shards"`
	Bytes  int64 `json:"bytes"` // as written
}

// Backup writes a consistent copy of the server or cluster to w, and verifies it on the way. After an error,
// discard what was written. If progress is not nil it hears of the bytes of state, before compression.
// It needs the admin token, and makes one attempt.
func (c *Client) Backup(ctx context.Context, w io.Writer, progress func(done, total int64)) (BackupInfo, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := once(ctx, c, pb.NewAdminClient(c.conn).Backup, &pb.BackupRequest{})
	if err != nil {
		return BackupInfo{}, err
	}
	from := &download{stream: stream, to: w}
	file, err := archive.NewReader(from)
	for err == nil {
		if progress != nil {
			progress(file.Done(), file.Bytes)
		}
		if _, err = file.Next(); errors.Is(err, io.EOF) {
			return BackupInfo{Time: file.Time, Shards: int(file.Shards), Bytes: from.bytes}, nil
		}
	}
	return BackupInfo{}, err
}

// download reads a backup's stream, and copies it to a writer.
type download struct {
	stream pb.Admin_BackupClient
	to     io.Writer
	rest   []byte
	bytes  int64
}

func (d *download) Read(b []byte) (int, error) {
	for len(d.rest) == 0 {
		response, err := d.stream.Recv()
		if errors.Is(err, io.EOF) {
			return 0, io.EOF
		} else if err != nil {
			return 0, api.FromStatus(err)
		}
		if _, err := d.to.Write(response.Data); err != nil {
			return 0, err
		}
		d.rest, d.bytes = response.Data, d.bytes+int64(len(response.Data))
	}
	n := copy(b, d.rest)
	d.rest = d.rest[n:]
	return n, nil
}

// BackupFile is Backup to a file that only its owner can read. The file appears, or replaces the one that is
// there, only once the backup is whole and on disk.
func (c *Client) BackupFile(ctx context.Context, path string, progress func(done, total int64)) (BackupInfo, error) {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	if old, err := os.Stat(path); err == nil && !old.Mode().IsRegular() {
		return BackupInfo{}, fmt.Errorf("%s is not a regular file", path)
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return BackupInfo{}, err
	}
	defer dir.Close()
	f, err := os.CreateTemp(dir.Name(), filepath.Base(path)+".partial-")
	if err != nil {
		return BackupInfo{}, err
	}
	defer os.Remove(f.Name())
	info, err := c.Backup(ctx, f, progress)
	if err == nil {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return BackupInfo{}, err
	}
	if err := os.Rename(f.Name(), path); err != nil {
		return BackupInfo{}, err
	}
	return info, dir.Sync()
}
