package appfile

import (
	"slices"

	"github.com/grainmill/grainmill/internal/app"
)

// tableScope is a table, with the names declared in it so far.
type tableScope struct {
	*app.Table
	handlers, actions names
	all               names // of the app's tables
}

func (l *loader) readTables(n node) {
	seen := names{}
	for _, item := range n.list() {
		m := item.mapping("a table")
		table := &app.Table{
			Name:    seen.unique(m.require("table_name"), "table"),
			KeyType: m.get("key_type").keyType(),
			TTL:     m.get("ttl").duration(),
		}
		scope, before := tableScope{Table: table, handlers: names{}, actions: names{}, all: seen}, len(l.app.Actions)
		for _, handler := range m.get("action_handlers").list() {
			l.readHandler(handler, scope)
		}
		// A table of nothing but queries only lends its name to theirs.
		if actions := l.app.Actions[before:]; len(actions) == 0 || slices.ContainsFunc(actions, func(a *app.Action) bool { return a.Query == nil }) {
			l.app.Tables = append(l.app.Tables, table)
		}
		m.refuse("maps", "a grain's maps need no declaration; remove it, and call g.Map(name)")
		m.done()
	}
}
