package store

import (
	"errors"
	"fmt"
	"os"

	"github.com/cockroachdb/pebble/v2"
)

// Stop reports a storage fault and ends the process. It never returns, so the
// caller cannot go on to acknowledge a write that may not be on disk.
func (c Config) Stop(err error) {
	c.Logger.Error("stopping after a storage fault", "error", err)
	if c.Fatal != nil {
		c.Fatal(err)
	}
	os.Exit(1)
}

// backgroundError stops the process when a flush or compaction fails. Pebble
// would retry it without pause, and a full disk would look like a hang.
func (c Config) backgroundError(err error) {
	if !errors.Is(err, pebble.ErrCancelledCompaction) {
		c.Stop(err)
	}
}

// logger passes Pebble's messages to slog.
type logger struct{ Config }

func (l logger) Infof(format string, args ...any)  { l.Logger.Debug(fmt.Sprintf(format, args...)) }
func (l logger) Errorf(format string, args ...any) { l.Logger.Error(fmt.Sprintf(format, args...)) }

// Fatalf must not return: Pebble would report the failed write as a success.
func (l logger) Fatalf(format string, args ...any) { l.Stop(fmt.Errorf(format, args...)) }
