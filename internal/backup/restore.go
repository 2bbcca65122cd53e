package backup

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/archive/part"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// Restore makes dir, which must be new or empty, from a backup. After an error dir is as it was.
func Restore(ctx context.Context, from io.Reader, dir string, progress Progress) (archive.Header, Result, error) {
	file, err := archive.NewReader(from)
	switch {
	case err != nil:
		return archive.Header{}, Result{}, err
	case file.DataFormat != engine.FormatVersion:
		return file.Header, Result{}, fmt.Errorf("the backup holds data of format %d, and this version of Grainmill reads format %d: use a newer one", file.DataFormat, engine.FormatVersion)
	case file.Shards == 0 || file.Shards > keys.MaxShards:
		return file.Header, Result{}, fmt.Errorf("%w: it claims %d shards", archive.ErrDamaged, file.Shards)
	}
	result, err := build(dir, func(t *target) (*catalog.State, error) {
		parts := make(chan unpacked, 2)
		work, ctx := errgroup.WithContext(ctx)
		work.Go(func() error {
			defer close(parts)
			return unpack(ctx, file, peer.Into(parts))
		})
		work.Go(func() error { return t.load(parts, file.Header, progress) })
		if err := work.Wait(); err != nil {
			return nil, err
		}
		db, err := t.db(cluster.Control)
		if err != nil {
			return nil, err
		}
		state, err := catalog.Read(db)
		if err == nil && len(state.Shards) != int(file.Shards) {
			err = fmt.Errorf("%w: it lacks its catalogue", archive.ErrDamaged)
		}
		return state, err
	})
	return file.Header, result, err
}

type unpacked struct {
	group   uint32
	records part.Records
}

func unpack(ctx context.Context, file *archive.Reader, send peer.Send[unpacked]) error {
	for ctx.Err() == nil {
		p, err := file.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		records, err := part.Unpack(p)
		if err == nil {
			err = send(ctx, unpacked{p.Group, records})
		}
		if err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

func (t *target) load(parts <-chan unpacked, h archive.Header, progress Progress) error {
	var done int64
	var last []byte
	group := cluster.Control
	for p := range parts {
		if p.group != group {
			if p.group >= h.Shards || t.seeds[p.group] != nil {
				return fmt.Errorf("%w: %s is out of place", archive.ErrDamaged, shard.Name(p.group))
			}
			if _, err := t.db(group); err != nil { // it frees the buffers of the group's last table
				return err
			}
			group, last = p.group, nil
		}
		seed, err := t.seed(group)
		if err != nil {
			return err
		}
		if err := p.records.Each(func(key, value []byte) error {
			if len(key) < keys.PrefixSize || key[0] == 0 || bytes.Compare(key, last) <= 0 {
				return fmt.Errorf("%w: a key of %s is out of place", archive.ErrDamaged, shard.Name(group))
			}
			last = key
			return seed.Add(key, value)
		}); err != nil {
			return err
		}
		done += int64(len(p.records))
		progress(done, h.Bytes)
	}
	return nil
}
