package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestRestartKeepsStateAndID(t *testing.T) {
	config := Config{Dir: t.TempDir()}
	h, s := openAlone(t, config)
	proposeMany(t, s, "small", 2, 50)
	proposeMany(t, s, "huge", 1, 64<<20)
	if _, err := OpenHost(config); err == nil {
		t.Error("a second host opened the directory")
	}
	check(t, h.Close())

	again, err := OpenHost(config)
	check(t, err)
	defer again.Close()
	s, err = Open(again, 0, &journal{}, Join)
	check(t, err)
	if got := names(t, s.DB()); !slices.Equal(got, []string{"small0", "small1", "huge0"}) || again.ID() != h.ID() {
		t.Errorf("node %s came back as %s with %q", h.ID(), again.ID(), got)
	}
	_, err = s.Lead(bounded(t))
	check(t, err)
}

func TestLogIsTrimmed(t *testing.T) {
	for _, c := range []struct {
		name        string
		trimBytes   int64
		count, size int
		most        uint64
	}{
		{"by bytes", 1 << 20, 100, 100 << 10, 11},
		{"by count", 1 << 40, trimEntries + 1000, 50, 2000},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, s := openAlone(t, Config{FS: vfs.NewMem(), Dir: "data", TrimBytes: c.trimBytes})
			proposeMany(t, s, "c", c.count, c.size)
			eventually(t, "the log is short", func() bool {
				status := s.Status()
				return status.LastIndex-status.FirstIndex <= c.most
			})
			if got := len(names(t, s.DB())); got != c.count {
				t.Errorf("%d commands, want %d", got, c.count)
			}
		})
	}
}

func TestTrimmedLogLeavesTheDisk(t *testing.T) {
	h, s := openAlone(t, Config{FS: vfs.NewMem(), Dir: "data", TrimBytes: 1 << 20, MemTableBytes: 256 << 10})
	proposeMany(t, s, "c", 1000, 64<<10)
	eventually(t, "the log takes a quarter of what went through it", func() bool {
		return h.logs.Metrics().DiskSpaceUsage() < 16<<20
	})
}

func TestCloseReleasesEveryCaller(t *testing.T) {
	h, s := openAlone(t, Config{FS: vfs.NewMem(), Dir: "data"})
	ctx := bounded(t)
	lead, err := s.Lead(ctx)
	check(t, err)
	var callers sync.WaitGroup
	for range 20 {
		callers.Go(func() {
			var err error
			for err == nil {
				_, err = s.Propose(ctx, []byte("x"))
			}
			if !errors.Is(err, ErrClosed) {
				t.Errorf("Propose: %v", err)
			}
		})
	}
	eventually(t, "some are applied", func() bool { return s.Status().Applied > 100 })
	check(t, h.Close())
	callers.Wait()
	_, proposeErr := s.Propose(ctx, []byte("x"))
	_, leadErr := s.Lead(ctx)
	for _, err := range []error{proposeErr, leadErr, s.Barrier(ctx), context.Cause(lead)} {
		if !errors.Is(err, ErrClosed) || errors.Is(err, ErrUnknown) {
			t.Errorf("after Close: %v", err)
		}
	}
}

func TestMissingFilesAreRefused(t *testing.T) {
	for dir, want := range map[string]string{"data/raft": "Raft log is missing", "data/shard-0": "files are missing"} {
		config := Config{FS: vfs.NewMem(), Dir: "data", Logger: quiet}
		h, s := openAlone(t, config)
		proposeMany(t, s, "c", 3, 50)
		check(t, h.Close())
		check(t, config.FS.RemoveAll(dir))
		h, err := OpenHost(config)
		check(t, err)
		if _, err := Open(h, 0, &journal{}, Found); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("without %s: %v", dir, err)
		}
		check(t, h.Close())
	}
}

func TestTheCatalogueGoesByItsName(t *testing.T) {
	var log strings.Builder
	h, err := OpenHost(Config{Dir: t.TempDir(), Logger: slog.New(slog.NewTextHandler(&log, nil))})
	check(t, err)
	s, err := Open(h, Catalog, &journal{}, Found)
	check(t, err)
	s.logger.Info("hello")
	if _, err := Open(h, Catalog, &journal{}, Found); err == nil || err.Error() != "the catalogue is already open" {
		t.Errorf("a second Open gave %v", err)
	}
	check(t, h.Close())
	if !strings.Contains(log.String(), "msg=hello shard=catalog\n") {
		t.Errorf("the log is %q", &log)
	}
}

func BenchmarkPropose(b *testing.B) {
	for _, size := range []int{50, 256 << 10, 1 << 20} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			_, s := openAlone(b, Config{Dir: b.TempDir()})
			data := command("c", size)
			b.SetBytes(int64(size))
			b.ReportAllocs()
			for b.Loop() {
				_, err := s.Propose(b.Context(), data)
				check(b, err)
			}
		})
	}
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		b.StopTimer()
		dir := b.TempDir()
		b.StartTimer()
		h, _ := openAlone(b, Config{Dir: dir})
		b.StopTimer()
		check(b, h.Close())
		b.StartTimer()
	}
}
