package appfile

import (
	"errors"
	"strings"
	"unicode"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/siddhiql"
)

// readQuery completes an action of type window. It gets a table of its own, whose name does not depend on
// what else the declared table holds, so that adding a neighbour never moves its windows.
func (l *loader) readQuery(m *mapping, action *app.Action, declared tableScope) {
	table := &app.Table{Name: declared.Name + "." + action.Name, TTL: declared.TTL}
	text, by := m.require("query"), m.get("partition_by")
	action.Table, action.Query = table.Name, &app.Query{Text: text.text()}
	if field := by.text(); !strings.EqualFold(field, "none") {
		action.Query.PartitionBy = strings.Trim(field, "`")
	}
	sub := &app.Subscription{Table: table.Name, Action: action.Name}
	sub.Start, sub.StartTime = m.get("start").start()
	m.refuse("subscriptions", "a query's `from` is its subscription; remove it, and write `start` beside `query` if you need one")
	declared.all.declare(m.node, "table", table.Name)
	l.app.Tables, l.app.Subscriptions = append(l.app.Tables, table), append(l.app.Subscriptions, sub)

	fail := func(err error) {
		if cause, ok := errors.AsType[*siddhiql.Error](err); ok {
			line, column := l.locate(text.yaml, cause.Offset)
			l.problems.addAt(line, column, cause.Message)
		} else {
			by.fail("%v", err)
		}
	}
	tree, err := parseQuery(action.Query.Text)
	if err != nil {
		if l.brokenQuery = true; action.Query.Text != "" {
			fail(err)
		}
		return
	}
	if tree.From.Text == action.ErrorTopic {
		m.fail("query %s reads its own error_sink_topic, so an event that fails would come back for ever; use another topic for errors", action.Name)
	}
	l.queries = append(l.queries, &query.Declaration{
		Tree: tree, Action: action, Table: table, Subscription: sub, Partitioned: by.exists(), Fail: fail,
	})
}

func parseQuery(text string) (*siddhiql.Query, error) {
	tree, err := siddhiql.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	for _, a := range tree.Annotations {
		if !a.Is("info") {
			return nil, a.Errorf("@%s has no meaning on a query; remove it", a.Name)
		}
	}
	for _, topic := range []siddhiql.Name{tree.From, tree.Into} {
		if len(topic.Text) > maxName || !namePattern.MatchString(topic.Text) {
			return nil, topic.Errorf("%.80q is not a valid name for a topic; use A-Z, a-z, 0-9 and _", topic.Text)
		}
	}
	return tree, nil
}

// linkQueries checks the queries, and adds the topics that they imply.
func (l *loader) linkQueries() {
	if l.brokenQuery { // what it would have defined is unknown, so other errors would mislead
		l.checks = nil
		return
	}
	query.Link(l.app, l.queries)
	for _, topic := range l.app.Topics {
		l.topics[topic.Name] = topic
	}
}

// locate returns the place in the file of an offset in a scalar's value. Whatever its style, the value is
// the file's text with other white space, so it counts the characters that are not.
func (l *loader) locate(scalar *yaml.Node, offset int) (line, column int) {
	left := 0
	for _, r := range scalar.Value[:offset] {
		if !unicode.IsSpace(r) {
			left++
		}
	}
	atEnd := strings.TrimSpace(scalar.Value[offset:]) == ""
	startLine, startColumn := scalar.Line, scalar.Column
	switch {
	case scalar.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		startLine, startColumn = startLine+1, 1
	case scalar.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		startColumn++
	}
	line, column = 1, 1
	for _, r := range l.text {
		if inside := line > startLine || line == startLine && column >= startColumn; inside {
			if left == 0 && (atEnd || !unicode.IsSpace(r)) {
				break
			}
			if !unicode.IsSpace(r) {
				left--
			}
		}
		if column++; r == '\n' {
			line, column = line+1, 1
		}
	}
	return line, column
}
