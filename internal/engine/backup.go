package engine

import (
	"context"
	"io"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
)

// backupPatience is how long a backup waits for its reader. Its pins keep the disks from freeing space.
const backupPatience = 5 * time.Minute

// Backup writes a consistent copy of the whole cluster to w, while writes go on.
func (e *Engine) Backup(ctx context.Context, w io.Writer) error {
	ctx, release := notify.Both(ctx, e.life)
	defer release()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	cut, err := e.node.Cut(ctx)
	if err != nil {
		return err
	}
	defer cut.Close()
	stalled := time.AfterFunc(backupPatience, func() { cancel(fault.Unavailable.Errorf("the backup has not moved for %s", backupPatience)) })
	defer stalled.Stop()
	file, err := archive.NewWriter(w, archive.Header{DataFormat: FormatVersion, Time: cut.Time.UnixMilli(), Shards: cut.Shards, Bytes: cut.Bytes})
	if err != nil {
		return err
	}
	// The parts pass through a channel, so that a pin never waits for w.
	parts := make(chan archive.Part, 2)
	reading, ctx := errgroup.WithContext(ctx)
	reading.Go(func() error {
		defer close(parts)
		return cut.Read(ctx, peer.Into(parts))
	})
	for p := range parts {
		if err := file.Write(p); err != nil {
			cancel(err)
		}
		stalled.Reset(backupPatience)
	}
	if err := reading.Wait(); err != nil {
		return err
	}
	return file.End()
}
