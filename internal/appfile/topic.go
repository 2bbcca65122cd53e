package appfile

import (
	"maps"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/app"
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
		m.done()
		l.addTopic(topic)
	}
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
