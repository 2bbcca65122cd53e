package query

import (
	"strconv"
	"strings"

	"github.com/grainmill/grainmill/internal/wire"
)

// clockHeader carries a query's event-time clock to the next query, on the rows whose own time differs from
// it. A batch's row, for one, has the time of its last event, but live it would reach the next window at
// the boundary. A row from the flush of a quiet partition is ahead of what its input has reached, and says
// after a space how far that was.
const clockHeader = "grainmill-clock"

func withClock(h wire.Headers, time, clock, seen int64) wire.Headers {
	if clock == time && seen == clock {
		return h
	}
	text := strconv.FormatInt(clock, 10)
	if seen < clock {
		text += " " + strconv.FormatInt(seen, 10)
	}
	return wire.Headers(wire.View(wire.AppendString(wire.AppendString([]byte(h), clockHeader), text)))
}

// cutClock undoes withClock.
func cutClock(h wire.Headers, time int64) (rest wire.Headers, clock, seen int64) {
	for r := wire.NewReader(string(h)); r.More(); {
		before := h[:len(h)-len(r.Rest())]
		if name, text := r.Text(), r.Text(); name == clockHeader {
			first, second, _ := strings.Cut(text, " ")
			clock = timeOr(first, time)
			return before + wire.Headers(r.Rest()), clock, min(timeOr(second, clock), clock)
		}
	}
	return h, time, time
}

func timeOr(text string, otherwise int64) int64 {
	if text == "" {
		return otherwise
	}
	ms, err := strconv.ParseInt(text, 10, 56)
	if err != nil {
		return otherwise
	}
	return ms
}
