package appfile

import "github.com/grainmill/grainmill/internal/app"

func (l *loader) readSubscriptions(n node, action *app.Action, table tableScope) {
	seen := names{}
	for _, item := range n.list() {
		l.readSubscription(item, seen, action, table)
	}
}

func (l *loader) readSubscription(n node, seen names, action *app.Action, table tableScope) {
	m := n.mapping("a subscription")
	defer m.done()
	sub := &app.Subscription{
		Name:   seen.unique(m.require("subscription_name"), "subscription"),
		Table:  table.Name,
		Action: action.Name,
	}
	topicName, topicKey := m.require("topic_name"), m.get("topic_key").text()
	sub.Topic = topicName.topicRef(func(topic *app.Topic) {
		if topicKey != topic.KeyName {
			sub.KeyField = topicKey
		}
		if sub.KeyField == "" && !keysFit(topic.KeyType, table.KeyType) {
			topicName.fail("topic %s has %s keys, which table %s cannot take as its %s keys; give both the same key_type, or re-key by another payload field with topic_key",
				topic.Name, topic.KeyType, table.Name, table.KeyType)
		}
		if topic.Name == action.ErrorTopic {
			topicName.fail("action %s subscribes to its own error_sink_topic, so a message that fails would come back for ever; use another topic for errors", action.Name)
		}
	})
	sub.Start, sub.StartTime = m.get("start").start()
	l.app.Subscriptions = append(l.app.Subscriptions, sub)
}
