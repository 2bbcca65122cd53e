package query

import (
	"github.com/grainmill/grainmill/internal/expr"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
	"github.com/grainmill/grainmill/internal/wire"
)

// output takes a window's signals in one turn, and publishes the rows.
//
// Where a step gives one row for each group, the last one kept, a group only notes its latest kept signal.
// The row is computed when the step ends, or just before the group changes in a way that the row must not
// show. So a flush of any size evaluates the select once for each group.
type output struct {
	*action
	turn   *turn.Turn
	step   *window.Step
	groups groups

	listed []*group // in the order of their first kept signals in this step
	// A step that spans turns parks its rows in the grain. These are the numbers of the last one parked
	// and the last one published.
	parked, published uint64

	signalEnv, rowEnv expr.Env
	arguments         schema.Row
	encode            func([]byte, schema.Row) []byte
	scratch, payload  []byte
}

// The maps that rows are parked in.
const (
	parkedNumbers = "_numbers" // by group
	parkedRows    = "_rows"    // by number
)

func newOutput(a *action) *output {
	o := &output{action: a, arguments: make(schema.Row, len(a.funcs)), encode: a.Out.Encoder()}
	o.signalEnv.In = make(schema.Row, len(a.In))
	o.rowEnv = expr.Env{In: make(schema.Row, len(a.In)), Out: make(schema.Row, len(a.Out)), Aggregates: make(schema.Row, len(a.funcs))}
	o.groups.init(a.Plan)
	return o
}

func (o *output) keeps(kind window.Signal) bool {
	return kind&window.CurrentRow != 0 && o.tree.Emit&siddhiql.Current != 0 || kind&window.ExpiredRow != 0 && o.tree.Emit&siddhiql.Expired != 0
}

// Signal implements window.Output.
func (o *output) Signal(kind window.Signal, e window.Event) {
	kept, changes := o.keeps(kind), kind&(window.Adds|window.Removes) != 0 && len(o.funcs) > 0
	if !kept && !changes {
		return
	}
	// Aggregates see the event as it first came, so that what leaves is what entered.
	env := &o.signalEnv
	env.Now, env.Time, _ = window.Unpack(e, env.In)
	if !allHold(o.postFilters, env) {
		return
	}
	if !o.collapses() {
		if row, ok := o.row(e, kind); ok {
			o.turn.Publish(o.into.Name, row)
		}
		return
	}
	g := o.groups.of(env.In)
	if !kept {
		o.settle(g)
	}
	if changes {
		for i, argument := range o.Plan.arguments {
			o.arguments[i] = argument.Eval(env)
		}
		g.change(o.arguments, kind&window.Adds != 0)
	}
	if kept {
		if !g.listed {
			g.listed, o.listed = true, append(o.listed, g)
		}
		g.event, g.kind = e, kind
	}
}

// settle computes the row of a group's latest kept signal, if that is still to do.
func (o *output) settle(g *group) {
	if g.kind == 0 {
		return
	}
	g.Results(o.rowEnv.Aggregates)
	g.row = g.row[:0]
	if row, ok := o.row(g.event, g.kind); ok {
		g.row = wire.AppendEvent(g.row, &row)
	}
	g.kind = 0
}

// row selects from an event and the aggregates in rowEnv. It reports false if having drops the row, which
// is valid until the next call.
func (o *output) row(e window.Event, kind window.Signal) (wire.Event, bool) {
	env := &o.rowEnv
	_, _, headers := window.Unpack(e, env.In)
	env.Time, env.Now = e.Time, o.step.Now()
	for i, column := range o.columns {
		env.Out[i] = column.Eval(env)
	}
	if o.having != nil && !o.having.Holds(env) {
		return wire.Event{}, false
	}
	if o.passesClock {
		headers = withClock(headers, e.Time, o.step.Now(), window.Seen(o.step))
	}
	o.payload = o.encode(o.payload[:0], env.Out)
	return wire.Event{
		Key: o.rowKey(env.Out, o.turn.Key()), Payload: value.FromValidJSON(wire.View(o.payload)), Headers: headers,
		Expired: kind&window.ExpiredRow != 0, Time: e.Time, HasTime: true,
	}, true
}

// Reset implements window.Output.
func (o *output) Reset() {
	for _, g := range o.listed {
		o.settle(g)
	}
	o.groups.reset()
}

// Suspend implements window.Output.
func (o *output) Suspend() {
	numbers, rows := o.turn.Map(parkedNumbers), o.turn.Map(parkedRows)
	for _, g := range o.listed {
		o.settle(g)
		number := numbers.Get(g.Key)
		if !number.Exists() {
			o.parked++
			number = value.Int(int64(o.parked))
			numbers.Put(g.Key, number)
		}
		rows.Put(o.rowName(uint64(number.Int())), value.SharedBytes(wire.View(g.row)))
		g.listed = false
	}
	o.listed = o.listed[:0]
}

func (o *output) rowName(number uint64) string {
	o.scratch = schema.AppendOrder(o.scratch[:0], value.Int(int64(number)))
	return wire.View(o.scratch)
}

// Finish implements window.Output.
func (o *output) Finish() {
	if o.parked > 0 {
		o.Suspend()
		o.publishParked()
		return
	}
	for _, g := range o.listed {
		if g.listed = false; g.kind == 0 {
			o.publish(wire.View(g.row))
			continue
		}
		g.Results(o.rowEnv.Aggregates)
		if row, ok := o.row(g.event, g.kind); ok {
			o.turn.Publish(o.into.Name, row)
		}
		g.kind = 0
	}
	o.listed = o.listed[:0]
}

func (o *output) publishParked() {
	rows := o.turn.Map(parkedRows)
	for o.published < o.parked {
		if o.step.Pause() {
			return
		}
		o.published++
		row := value.Raw(rows.Get(o.rowName(o.published)))
		o.publish(row)
		window.Spend(o.step, len(row))
	}
	rows.DeleteRange("", "")
	o.turn.Map(parkedNumbers).DeleteRange("", "")
	o.parked, o.published = 0, 0
}

// publish publishes an encoded row, which is empty if having dropped it.
func (o *output) publish(row string) {
	if row != "" {
		var e wire.Event
		r := wire.NewReader(row)
		r.Event(&e)
		o.turn.Publish(o.into.Name, e)
	}
}

// Load implements window.Output.
func (o *output) Load(saved string) {
	for _, g := range o.listed { // left by a turn that failed
		g.listed, g.kind = false, 0
	}
	r := wire.NewReader(saved)
	o.listed, o.parked, o.published = o.listed[:0], r.Uint(), r.Uint()
	live := r.Text()
	o.groups.load(o.turn, live, r.Rest())
}

// Append implements window.Output. It appends nothing if there is nothing to keep.
func (o *output) Append(b []byte) []byte {
	live, forever := o.groups.save()
	if o.parked == 0 && len(live)+len(forever) == 0 {
		return b
	}
	b = wire.AppendUint(wire.AppendUint(b, o.parked), o.published)
	return append(wire.AppendString(b, live), forever...)
}
