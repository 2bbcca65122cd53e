package siddhiapp

import (
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/siddhiql"
)

// innerKey is the key_name of an inner stream's topic. No field has that name, so its rows keep the key of
// their partition.
const innerKey = "(partition)"

// queryNames hands out the names of actions and of inner streams' topics.
type queryNames struct {
	actions, topics map[string]bool
	inner           map[innerStream]string
}

type innerStream struct {
	partition *siddhiql.Partition
	name      string
}

func fresh(taken map[string]bool, name string) string {
	free := name
	for n := 2; taken[free]; n++ {
		free = name + "_" + strconv.Itoa(n)
	}
	taken[free] = true
	return free
}

func (t *translator) queries(queries []*siddhiql.Query) {
	if len(queries) == 0 {
		return
	}
	names := queryNames{map[string]bool{}, map[string]bool{}, map[innerStream]string{}}
	for name := range t.streams {
		names.topics[name] = true
	}
	for _, q := range queries {
		names.topics[q.Into.Text] = true
	}
	actions := list(top)
	for _, q := range queries {
		actions.Content = append(actions.Content, t.query(q, &names))
	}
	handler, table := mapping(top), mapping(top)
	set(handler, "type", scalar(top, "window"))
	set(handler, "actions", actions)
	set(table, "table_name", scalar(top, "queries"))
	set(table, "action_handlers", list(top, handler))
	t.add("tables", table)
}

func (t *translator) query(q *siddhiql.Query, names *queryNames) *yaml.Node {
	name, start := t.info(q)
	if name == nil {
		// A name from the query's place in the file would change when another is added above, and lose its window.
		name = scalar(q.Pos, fresh(names.actions, ValidName(strings.TrimPrefix(q.From.Text, "#")+"_to_"+strings.TrimPrefix(q.Into.Text, "#"))))
	}
	text := scalar(q.Pos, t.source[q.Offset:q.From.Offset]+t.topic(q, q.From, names)+t.source[q.From.End:q.Into.Offset]+t.topic(q, q.Into, names))
	text.Value = tidy(text.Value, q.Column-1)
	action := mapping(q.Pos)
	set(action, "action_name", name)
	set(action, "partition_by", t.partitionBy(q))
	if start != nil {
		set(action, "start", start)
	}
	set(action, "query", text)
	return action
}

// info reads @info(name='...', start='...').
func (t *translator) info(q *siddhiql.Query) (name, start *yaml.Node) {
	for _, a := range q.Annotations {
		if !a.Is("info") {
			t.fail(a.Pos, "@%s is not supported on a query, which takes @info(name='...')", a.Name)
		}
		for _, e := range a.Elements {
			switch strings.ToLower(e.Key) {
			case "name", "":
				name = scalar(e.Pos, ValidName(e.Value))
			case "start":
				start = scalar(e.Pos, e.Value)
			case "description":
			default:
				t.fail(e.Pos, "@%s takes name and start, not %s", a.Name, e.Key)
			}
		}
	}
	return name, start
}

// topic returns a stream's name as the translated query spells it.
func (t *translator) topic(q *siddhiql.Query, stream siddhiql.Name, names *queryNames) string {
	if !strings.HasPrefix(stream.Text, "#") {
		return t.source[stream.Offset:stream.End]
	}
	if q.Partition == nil {
		t.fail(stream.Pos, "%s is an inner stream, which exists only inside a partition", stream.Text)
	}
	inner := innerStream{q.Partition, stream.Text}
	if names.inner[inner] == "" {
		names.inner[inner] = fresh(names.topics, "_"+strings.ReplaceAll(ValidName(stream.Text[1:]), "-", "_"))
		topic := mapping(stream.Pos)
		set(topic, "topic_name", scalar(stream.Pos, names.inner[inner]))
		set(topic, "key_name", scalar(stream.Pos, innerKey))
		t.add("topics", topic)
	}
	return names.inner[inner]
}

func (t *translator) partitionBy(q *siddhiql.Query) *yaml.Node {
	p := q.Partition
	if p == nil {
		return scalar(q.Pos, "none")
	}
	for _, a := range p.Annotations {
		if !a.Is("info") {
			t.fail(a.Pos, "@%s is not supported on a partition; to drop idle partitions, import this file and give the table a ttl", a.Name)
		}
	}
	if strings.HasPrefix(q.From.Text, "#") {
		return scalar(q.From.Pos, innerKey)
	}
	ofInput := func(k siddhiql.PartitionKey) bool { return k.Stream.Text == q.From.Text }
	i := slices.IndexFunc(p.Keys, ofInput)
	if i < 0 {
		t.fail(q.From.Pos, "the partition does not say how to divide %s; add `field of %[1]s` to it, or move this query out", q.From.Text)
		return scalar(q.Pos, "none")
	}
	if slices.ContainsFunc(p.Keys[i+1:], ofInput) {
		t.fail(p.Pos, "the partition divides %s twice; a stream is divided by one field", q.From.Text)
	}
	field := p.Keys[i].Field
	if field.Text == "none" {
		return scalar(field.Pos, "`none`")
	}
	return scalar(field.Pos, field.Text)
}

// tidy takes the query's own indentation off its later lines, and the blanks off their ends, so that it prints
// as a block. A query with a string that may span lines stays as it is.
func tidy(query string, indent int) string {
	if strings.Contains(query, `"""`) {
		return query
	}
	lines := strings.Split(query, "\n")
	for i, line := range lines {
		blank := len(line) - len(strings.TrimLeft(line, " \t"))
		lines[i] = strings.TrimRight(line[min(blank, indent):], " \t\r")
	}
	return strings.Join(lines, "\n")
}
