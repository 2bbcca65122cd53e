package query

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/siddhiql"
)

// Declaration is a query as an app's file gives it. Link fills in the rest of its parts.
type Declaration struct {
	Tree         *siddhiql.Query
	Action       *app.Action
	Table        *app.Table
	Subscription *app.Subscription
	Partitioned  bool // it says how it is partitioned, if only as none

	// Fail reports a mistake. It is a *siddhiql.Error if it has a place in the query's text, and
	// otherwise concerns partition_by.
	Fail func(error)

	plan *Plan
	into *app.Topic
	flow *flow
}

// Link checks an app's queries, each after those that feed it, and adds the topics and schemas that they
// imply.
func Link(a *app.App, queries []*Declaration) {
	l := linker{app: a, topics: map[string]*app.Topic{}, writers: map[string][]*Declaration{}, state: map[*Declaration]progress{}}
	for _, t := range a.Topics {
		l.topics[t.Name] = t
	}
	for _, d := range queries {
		l.writers[d.Tree.Into.Text] = append(l.writers[d.Tree.Into.Text], d)
	}
	for _, d := range queries {
		l.visit(d)
	}
}

type progress uint8

const (
	visiting progress = iota + 1
	linked
	failed
)

type linker struct {
	app     *app.App
	topics  map[string]*app.Topic
	writers map[string][]*Declaration // by topic
	state   map[*Declaration]progress
}

func (l *linker) visit(d *Declaration) {
	if l.state[d] != 0 {
		return
	}
	l.state[d] = visiting
	from := d.Tree.From
	for _, writer := range l.writers[from.Text] {
		if l.visit(writer); l.state[writer] == visiting {
			d.Fail(from.Errorf("the rows of this query come back to %s, so it would wait for itself; queries cannot form a loop", from.Text))
		}
		if l.state[writer] != linked {
			l.state[d] = failed
			return
		}
	}
	l.state[d] = linked
	if err := l.link(d); err != nil {
		l.state[d] = failed
		d.Fail(err)
	}
}

func (l *linker) link(d *Declaration) (err error) {
	name := d.Tree.From
	from := l.topics[name.Text]
	switch {
	case from == nil:
		_, err := l.app.Topic(name.Text)
		return name.Errorf("%v", err)
	case from.Schema == nil:
		return name.Errorf("topic %s has no schema, which a query needs; give it one, such as `schema: symbol string, amount double`", name.Text)
	}
	if d.plan, err = Compile(d.Tree, from.Schema, nil); err != nil {
		return err
	}
	if call := d.Tree.Window; d.plan.window == nil && strings.HasPrefix(strings.ToLower(call.Name), "unique:") && len(l.app.Plugins) == 0 {
		return unknownWindow(call) // any other may be linked into the server, so only a deploy can tell
	}
	if err := d.partition(from); err != nil {
		return err
	}
	if err := l.linkOutput(d); err != nil {
		return err
	}
	if d.flow, err = flowInto(d, from, l.writers[from.Name]); err != nil {
		return err
	}
	q := d.Action.Query
	q.Stateful, q.Meaning = d.plan.Stateful(), fmt.Sprintf("%s; reading (%s)", d.Tree, from.Schema)
	if q.PartitionBy != "" {
		q.Meaning += "; partition by " + q.PartitionBy
	}
	if d.flow != nil {
		q.Clock = &d.flow.EventTime
		if q.Meaning += "; on event time"; q.Clock.Field != "" {
			q.Meaning += " " + q.Clock.Field
		}
	}
	return nil
}

func (d *Declaration) partition(from *app.Topic) error {
	by, sub := d.Action.Query.PartitionBy, d.Subscription
	sub.Name, sub.Topic, d.Table.KeyType = from.Name, from.Name, app.KeyString
	switch i, err := from.Schema.Lookup(by); {
	case !d.Partitioned && d.plan.Stateful():
		return fmt.Errorf("a query with a window or an aggregate needs partition_by; name a field of %s for one window for each value, or write none for one in all", from.Name)
	case by == "":
		sub.OneGrain = true
	case err != nil && by == from.KeyName:
		d.Table.KeyType = from.KeyType
	case err != nil:
		return fmt.Errorf("cannot partition by %s: %w", by, err)
	case from.Schema[i].Type == schema.Object:
		return fmt.Errorf("cannot partition by %s, which is an object", by)
	default:
		if sub.KeyField = by; from.Schema[i].Type.Integer() {
			d.Table.KeyType = app.KeyLong
		}
	}
	return nil
}

func (l *linker) linkOutput(d *Declaration) error {
	name := d.Tree.Into
	if d.into = l.topics[name.Text]; d.into == nil {
		d.into = &app.Topic{Name: name.Text, KeyType: app.KeyString}
		l.topics[name.Text], l.app.Topics = d.into, append(l.app.Topics, d.into)
	}
	if d.into.Schema == nil {
		d.into.Schema = slices.Clone(d.plan.Out)
	}
	d.Action.KeepsTime = []string{name.Text}
	if err := d.plan.Fit(d.into.Schema); err != nil {
		return err
	}
	longKeys := d.Table.KeyType == app.KeyLong
	if i := d.plan.Out.Index(d.into.KeyName); i >= 0 {
		longKeys = d.plan.Out[i].Type.Integer()
	}
	if d.into.KeyType == app.KeyLong && !longKeys {
		return name.Errorf("topic %s has long keys, but these rows would not; select its key_name as an int or a long", name.Text)
	}
	return nil
}
