package builtin

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
)

// timeBatch flushes at the times of a schedule. It sets its timer only while it holds events.
type timeBatch struct {
	batches
	next func(s *window.Step) int64 // the first boundary after now
}

func newTimeBatch(p *window.Params) (window.Window, error) {
	w := timeBatch{batches{expires: p.WantsExpired()}, readGrid(p)}
	w.streaming = p.More() && p.Bool("choice to stream current events")
	return w, nil
}

// readGrid reads a span and perhaps a start. Without a start, a partition's grid begins at its first event.
func readGrid(p *window.Params) func(*window.Step) int64 {
	span := p.Millis("time")
	if p.More() && p.Peek().Kind() != value.KindJSON {
		start := p.Int("start time")
		return func(s *window.Step) int64 { return nextOnGrid(start, span, s.Now()) }
	}
	return func(s *window.Step) int64 { return nextOnGrid(origin(s, s.Now()), span, s.Now()) }
}

// origin returns the first time that it was given in this partition.
func origin(s *window.Step, t int64) int64 {
	if *s.Slot(slotGrid) == 0 {
		*s.Slot(slotGrid), *s.Slot(slotOrigin) = 1, t
	}
	return *s.Slot(slotOrigin)
}

func (w timeBatch) Process(s *window.Step, e window.Event) error {
	w.add(s, e)
	w.await(s)
	return nil
}

func (w timeBatch) await(s *window.Step) {
	if !s.TimerSet() {
		s.SetTimer(w.next(s))
	}
}

func (w timeBatch) Timer(s *window.Step) error {
	if w.flush(s, s.Now()) && s.Queue(queueShown).Len() > 0 {
		w.await(s)
	}
	return nil
}

func (w timeBatch) Find(s *window.Step) iter.Seq[window.Event] {
	return where(w.batches.Find(s), func(window.Event) bool { return !w.streaming || !s.TimerOverdue() })
}

// weekdayNumber matches a number that names a day, not one that is a step.
var weekdayNumber = regexp.MustCompile(`(^|[,-])\d+`)

// newCron reads Quartz's six or seven fields, as Siddhi does.
func newCron(p *window.Params) (window.Window, error) {
	fields := strings.Fields(p.Text("cron expression"))
	if len(fields) != 6 && (len(fields) != 7 || fields[6] != "*" && fields[6] != "?") || strings.Contains(fields[0], "=") {
		return nil, errors.New("write six fields (second, minute, hour, day, month, weekday), as in '0 */5 * * * ?'; a year must be *")
	}
	fields[5] = weekdayNumber.ReplaceAllStringFunc(fields[5], func(text string) string { // Quartz counts Sunday as 1
		last := len(text) - 1
		return text[:last] + string(text[last]-1)
	})
	parser := cron.NewParser(cron.Second | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow)
	schedule, err := parser.Parse(strings.Join(fields[:6], " "))
	if err != nil {
		return nil, fmt.Errorf("%w (weekdays are 1 to 7 or SUN to SAT, and L, W and # are not supported)", err)
	}
	if schedule.Next(time.Unix(0, 0).UTC()).IsZero() {
		return nil, errors.New("that date never comes")
	}
	zone := time.UTC
	if p.More() {
		if zone, err = time.LoadLocation(p.Text("time zone")); err != nil {
			return nil, err
		}
	}
	return timeBatch{batches{expires: p.WantsExpired()}, func(s *window.Step) int64 {
		for from := time.UnixMilli(s.Now()).In(zone); ; from = from.AddDate(4, 0, 0) { // Next looks only five years ahead
			if next := schedule.Next(from); !next.IsZero() {
				return next.UnixMilli()
			}
		}
	}}, nil
}
