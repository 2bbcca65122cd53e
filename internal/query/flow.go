package query

import (
	"cmp"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/window"
)

// flow is how event time reaches a query, from the topic that has the time_field.
//
// Each partition has its own clock. That is enough down a chain for as long as a partition is fed by one
// partition upstream. Where it merges several, one may be far ahead: in a backfill they run in any order,
// and a quiet one holds its last rows until its idle timeout. If the topic as a whole is in order within
// its lateness, then by one idle timeout after a row, every partition upstream has come within the lateness
// of that row's clock. So the merging query waits that long, in log time, before it believes a clock.
type flow struct {
	app.EventTime
	lateness, idle int64 // of the topic
	holds          int64 // how long the windows upstream may keep a row back once their input is quiet
}

// turnSpread is how far apart, in log time, rows may be that come straight from one append.
const turnSpread = 1000

// flowInto returns the flow into a query from its topic and the queries that write it. It is nil on log time.
func flowInto(d *Declaration, from *app.Topic, writers []*Declaration) (*flow, error) {
	if from.TimeField != "" {
		f := &flow{lateness: from.MaxLateness.Milliseconds(), idle: cmp.Or(from.IdleTimeout, app.DefaultIdleTimeout).Milliseconds()}
		f.EventTime = app.EventTime{Field: from.TimeField, Lateness: f.lateness, Idle: f.idle}
		if from.IdleTimeout == 0 {
			f.Patience = f.idle + f.lateness
		}
		return f, nil
	}
	onLogTime := func(w *Declaration) bool { return w.flow == nil }
	if !slices.ContainsFunc(writers, func(w *Declaration) bool { return !onLogTime(w) }) {
		return nil, nil
	}
	if slices.ContainsFunc(writers, onLogTime) {
		if !d.timed() {
			return nil, nil
		}
		return nil, d.Tree.From.Errorf("%s gets rows that follow a time_field and rows that do not; declare it with a time_field of its own", from.Name)
	}
	f := &flow{}
	for _, w := range writers {
		f.join(w)
	}
	if w := writers[0]; len(writers) > 1 || !d.follows(w) {
		f.Lateness, f.Settle = f.lateness, max(f.Settle, f.holds, min(turnSpread, f.idle/2))
	} else if w.timed() {
		f.Lateness, f.Settle = 0, 0 // its rows are in order
	}
	return f, nil
}

// join widens f to suit the rows of a query.
func (f *flow) join(w *Declaration) {
	in := *w.flow
	if w.timed() {
		in.holds = in.Idle
		in.Idle += in.idle
	}
	if w.Tree.Window != nil { // it may be silent for long while its own input is busy
		in.Patience = max(in.Patience, in.holds+in.lateness) + in.idle
	}
	f.lateness, f.idle, f.holds = max(f.lateness, in.lateness), max(f.idle, in.idle), max(f.holds, in.holds)
	f.Lateness, f.Idle = max(f.Lateness, in.Lateness), max(f.Idle, in.Idle)
	f.Settle, f.Patience = max(f.Settle, in.Settle), max(f.Patience, in.Patience)
}

// timed reports whether the query has a window that goes by time. A plugin's may.
func (d *Declaration) timed() bool {
	_, timed := d.plan.window.(window.Timed)
	return timed || d.plan.window == nil
}

// follows reports whether each partition of d gets its rows from one partition of w, under one key.
func (d *Declaration) follows(w *Declaration) bool {
	by, upstream := d.Action.Query.PartitionBy, w.Action.Query.PartitionBy
	keyedByColumn := w.plan.Out.Index(w.into.KeyName) >= 0
	switch {
	case keyedByColumn && by != w.into.KeyName:
		return false
	case upstream == "" || by != "" && d.Subscription.KeyField == "": // d takes the rows' keys
		return true
	case w.Tree.Select == nil:
		return by == upstream
	}
	return slices.ContainsFunc(w.Tree.Select, func(c siddhiql.Column) bool {
		f, plain := c.Expr.(*siddhiql.Field)
		return plain && f.Name == upstream && cmp.Or(c.Name, f.Name) == by
	})
}
