package main

import (
	"context"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// redrawEvery is also how long a command runs before it shows a bar at all.
const redrawEvery = 200 * time.Millisecond

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// showProgress draws a bar on standard error, if that is a terminal, until stop erases it. A total of 0 is unknown.
func showProgress(ctx context.Context, label string, unit progressbar.Option, measure func(context.Context) (done, total int64)) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	bar := progressbar.NewOptions64(-1, unit, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20), progressbar.OptionShowCount(), progressbar.OptionSetSpinnerChangeInterval(0))
	ctx, cancel := context.WithCancel(ctx)
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer bar.Clear() //nolint:errcheck // a terminal that has gone needs no erasing
		for ticks := time.Tick(redrawEvery); ; {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
			done, total := measure(ctx)
			if total > 0 {
				bar.ChangeMax64(total)
				done = min(done, total-1) // a full bar is never drawn again
			}
			_ = bar.Set64(done)
		}
	})
	return func() { cancel(); drawing.Wait() }
}

// byteCount counts what is written to it.
type byteCount struct{ atomic.Int64 }

func (c *byteCount) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}

// showBytes is showProgress for a copy: tee the bytes into count, or Add them.
func showBytes(ctx context.Context, label string, total int64) (count *byteCount, stop func()) {
	count = new(byteCount)
	return count, showProgress(ctx, label, progressbar.OptionShowBytes(true), func(context.Context) (int64, int64) { return count.Load(), total })
}

// sizeOf returns 0 for a pipe.
func sizeOf(f *os.File) int64 {
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		return info.Size()
	}
	return 0
}

// showBacklog counts down the messages that an app has yet to process.
func showBacklog(ctx context.Context, a remoteApp) (stop func()) {
	var done, left int64
	return showProgress(ctx, "waiting for "+a.Name, progressbar.OptionShowIts(), func(ctx context.Context) (int64, int64) {
		if status, err := a.client.Status(ctx, a.Name); err == nil { // the wait itself reports a failure
			now := int64(status.Parked)
			for _, s := range status.Subscriptions {
				now += int64(s.Lag)
			}
			done, left = done+max(left-now, 0), now
		}
		return done, done + left
	})
}

// showReported is showProgress for work that reports its own.
func showReported(ctx context.Context, label string, inBytes bool) (report func(done, total int64), stop func()) {
	var done, total atomic.Int64
	report = func(d, t int64) { done.Store(d); total.Store(t) }
	return report, showProgress(ctx, label, progressbar.OptionShowBytes(inBytes), func(context.Context) (int64, int64) { return done.Load(), total.Load() })
}
