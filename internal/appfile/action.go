package appfile

import (
	"cmp"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
)

func (l *loader) readHandler(n node, table tableScope) {
	m := n.mapping("an action handler")
	defer m.done()
	shared := app.Action{
		Table:     table.Name,
		Handler:   m.get("name").text(),
		Type:      readActionType(m.get("type")),
		ClassName: m.get("class_name").text(),
		Timeout:   app.DefaultTimeout,
	}
	table.handlers.declare(m.get("name"), "action handler", shared.Handler)
	readSettings(m, &shared, table)
	for _, item := range m.require("actions").list() {
		l.readAction(item, shared, table)
	}
}

func readActionType(n node) app.ActionType {
	if strings.EqualFold(n.text(), "java") {
		n.fail("type java is not supported: handlers are written in Go; write `type: go`, and list the Go program under plugins")
		return app.TypeGo
	}
	return cmp.Or(app.ActionType(n.oneOf(string(app.TypeGo), string(app.TypeWindow))), app.TypeGo)
}

// readAction completes a copy of what the handler's actions share.
func (l *loader) readAction(n node, action app.Action, table tableScope) {
	m := n.mapping("an action")
	defer m.done()
	name := m.require("action_name")
	action.Name = table.actions.unique(name, "action")
	if strings.Contains(action.Name, ".") {
		name.fail("action_name %q holds a period, which in handler.Actions parts a table from its action; use _ or -", action.Name)
	}
	readSettings(m, &action, table)
	l.app.Actions = append(l.app.Actions, &action)
	if action.Type == app.TypeWindow {
		l.readQuery(m, &action, table)
		return
	}
	action.Method = cmp.Or(m.get("method_name").name(), action.Name)
	m.refuse("query", "its handler is of type go; give the handler `type: window`")
	l.readSubscriptions(m.get("subscriptions"), &action, table)
}

// readSettings reads the keys that a handler sets for all its actions, and an action for itself.
func readSettings(m *mapping, action *app.Action, table tableScope) {
	action.Timeout = cmp.Or(m.get("timeout").duration(), action.Timeout)
	if config := m.get("config").config(); config != nil {
		action.Config = config
	}
	action.MaxAttempts = cmp.Or(m.get("max_attempts").count(), action.MaxAttempts)
	action.ErrorTopic = cmp.Or(readErrorTopic(m.get("error_sink_topic"), table), action.ErrorTopic)
	action.Batch = m.get("handles_multiple_actions").flag(action.Batch)
	action.Internal = m.get("internal").flag(action.Internal)
}

func readErrorTopic(n node, table tableScope) string {
	return n.topicRef(func(topic *app.Topic) {
		if topic.Schema != nil {
			n.fail("topic %s has a schema, which reports of dead letters would not fit; use a topic without one", topic.Name)
		}
		if !keysFit(table.KeyType, topic.KeyType) {
			n.fail("topic %s has %s keys, so it cannot take the %s keys of table %s; give both the same key_type",
				topic.Name, topic.KeyType, table.KeyType, table.Name)
		}
	})
}
