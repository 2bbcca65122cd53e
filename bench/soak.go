package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/grainmill/grainmill/client"
)

func init() { workloads["soak"] = (*bench).soak }

// soak runs W2's traffic at a steady rate for 20 minutes, with 30 seconds of retention.
func (b *bench) soak() error {
	const rate, steps, step = 300_000, 10, 2 * time.Minute
	path, err := b.variant("soak.yaml", "key_name: k", "retention: 30s")
	if err != nil {
		return err
	}
	return b.withApp(path, func(n *node) error {
		l := newLoad(n.Topic("bench", "events"), 1_000_000)
		for i := range steps {
			before := l.sent
			seconds, _, err := n.timed(func() error {
				return errors.Join(l.pace(b.ctx, rate, step, func(time.Time) error { return nil }), n.Wait(b.ctx, "bench"))
			})
			if err != nil {
				return err
			}
			b.report(fmt.Sprintf("soak to minute %.0f events/s", float64(i+1)*step.Minutes()), float64(l.sent-before)/seconds,
				fmt.Sprintf("%.0f MiB of memory, %d MiB on disk", n.memory("VmRSS"), sizeOnDisk(n.data)>>20))
		}
		return b.wantTotal(n.Table("bench", "counters"), l.sent)
	})
}

func sizeOnDisk(dir string) (bytes int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error { // files come and go meanwhile
		if err == nil {
			if info, err := entry.Info(); err == nil {
				bytes += info.Size()
			}
		}
		return nil
	})
	return bytes
}

// wantTotal checks the sum of a table's counts.
func (b *bench) wantTotal(table *client.Table, want int) error {
	got, err := b.countSums(table)
	if err == nil {
		err = wantCount("events counted", int(got.words), want)
	}
	return err
}

func wantCount(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("WRONG: %d %s, want %d", got, what, want)
	}
	return nil
}

// variant writes the benchmark's app with one change, and returns its path.
func (b *bench) variant(name, old, changed string) (string, error) {
	source, err := os.ReadFile(benchApp)
	plugin, absErr := filepath.Abs("bench/plugin")
	path, writeErr := b.writeFile(name, []byte(strings.NewReplacer("./plugin", plugin, old, changed).Replace(string(source))))
	return path, errors.Join(err, absErr, writeErr)
}
