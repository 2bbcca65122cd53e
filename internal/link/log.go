package link

import (
	"bytes"
	"context"
	"log/slog"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/wire"
)

// read returns the plugin's next frame, and logs the records that come before it.
func (proc *process) read() ([]byte, error) {
	for {
		frame, err := wire.ReadFrame(proc.in)
		if err != nil {
			return nil, err
		}
		kind, _, body := wire.OpenFrame(frame)
		if kind != wire.FrameLog {
			return frame, nil
		}
		var level slog.Level
		record := gjson.Parse(body.Rest())
		_ = level.UnmarshalText([]byte(record.Get(slog.LevelKey).Str)) // slog wrote it
		attrs := attrsOf(record)
		proc.log.LogAttrs(context.Background(), level, record.Get(slog.MessageKey).Str, attrs[min(3, len(attrs)):]...) // after time, level and msg
	}
}

func attrsOf(object gjson.Result) (attrs []slog.Attr) {
	for name, field := range object.ForEach {
		v := slog.AnyValue(field.Value())
		if n, err := strconv.ParseInt(field.Raw, 10, 64); err == nil {
			v = slog.Int64Value(n)
		} else if field.IsObject() {
			v = slog.GroupValue(attrsOf(field)...)
		}
		attrs = append(attrs, slog.Attr{Key: name.Str, Value: v})
	}
	return attrs
}

// lowestLevel spares the plugin the records that the server would drop.
func lowestLevel(log *slog.Logger) slog.Level {
	level := slog.LevelDebug
	for level <= slog.LevelError && !log.Enabled(context.Background(), level) {
		level++
	}
	return level
}

const maxLine = 16 << 10

// lineLogger makes a record of each line that a plugin prints, so that none can pass for the server's own.
// The level is a warning's because a crash report comes this way.
type lineLogger struct {
	log  *slog.Logger
	line []byte
}

func (l *lineLogger) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		part, ended := bytes.CutSuffix(part, []byte("\n"))
		if l.line = append(l.line, part...); ended || len(l.line) >= maxLine {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lineLogger) flush() {
	if len(l.line) > 0 {
		l.log.Warn("plugin output", "line", string(l.line))
		l.line = l.line[:0]
	}
}
