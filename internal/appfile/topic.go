package appfile

import (
	"maps"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/schema"
)

func (l *loader) readTopics(n node) {
	seen := names{}
	for _, item := range n.list() {
		m := item.mapping("a topic")
		topic := &app.Topic{
			Name:    seen.unique(m.require("topic_name"), "topic"),
			KeyName: m.get("key_name").text(),
			KeyType: m.get("key_type").keyType(),
		}
		topic.RetentionAge, topic.RetentionBytes = readRetention(m.get("retention"))
		l.readSchema(m.get("schema"), topic)
		l.readEventTime(m, topic)
		m.done()
		l.addTopic(topic)
	}
}

func (l *loader) readSchema(n node, topic *app.Topic) {
	if text := n.text(); text != "" {
		var err error
		if topic.Schema, err = schema.Parse(text); err != nil {
			n.fail("%v", err)
		}
	}
	l.brokenQuery = l.brokenQuery || n.exists() && topic.Schema == nil
}

func (l *loader) readEventTime(m *mapping, topic *app.Topic) {
	field, lateness, idle := m.get("time_field"), m.get("max_lateness"), m.get("idle_timeout")
	topic.TimeField, topic.IdleTimeout, topic.MaxLateness = field.text(), idle.duration(), lateness.patience(0)
	for _, n := range []node{lateness, idle} {
		if n.exists() && !field.exists() {
			n.fail("%s needs a time_field; name the field that holds each event's time", n.key)
		}
	}
	l.later(func() { // a query may supply the schema
		switch i, err := topic.Schema.Lookup(topic.TimeField); {
		case topic.TimeField == "":
		case topic.Schema == nil:
			field.fail("time_field needs a schema; add one that has `%s long`", topic.TimeField)
		case err != nil:
			field.fail("time_field: %v", err)
		case topic.Schema[i].Type != schema.Long && topic.Schema[i].Type != schema.String:
			field.fail("time_field %s is %s; make it a long of Unix milliseconds, or a string in ISO 8601", topic.TimeField, topic.Schema[i].Type.Noun())
		}
	})
}

func (l *loader) addTopic(topic *app.Topic) {
	l.app.Topics = append(l.app.Topics, topic)
	l.topics[topic.Name] = topic
}

func readRetention(n node) (age time.Duration, size uint64) {
	if n.exists() && !n.isScalar() {
		m := n.mapping("a retention")
		defer m.done()
		return m.get("age").age(), m.get("size").size()
	}
	switch text := n.text(); {
	case text == "":
	case timeUnits.parse(text) > 0:
		age = n.age()
	case sizeUnits.parse(text) > 0:
		size = n.size()
	default:
		n.fail("retention cannot be %.80q; write an age such as 7d, a size such as 10GB, or {age: 7d, size: 10GB}, or remove it to keep every event", text)
	}
	return age, size
}

// topicRef reads the name of a topic. Once all topics are known it calls check, if the topic is one of them.
func (n node) topicRef(check func(*app.Topic)) string {
	name := n.text()
	n.l.later(func() {
		if name == "" || n.l.problems.full() {
			return
		}
		if topic := n.l.topics[name]; topic != nil {
			check(topic)
		} else if meant := nearest(name, slices.Sorted(maps.Keys(n.l.topics))); meant != "" {
			n.fail("topic %q is not declared; did you mean %s?", name, meant)
		} else if n.l.topics[""] == nil { // else it may be the topic whose name could not be read
			n.fail("topic %.80q is not declared; add it under topics", name)
		}
	})
	return name
}

// keysFit reports whether every key of one type is also a key of another. A type that could not be read fits.
func keysFit(from, to app.KeyType) bool {
	return from == to || from == app.KeyLong || to == app.KeyBytes || from == "" || to == ""
}
