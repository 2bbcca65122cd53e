package appfile

import "github.com/grainmill/grainmill/internal/app"

// tableScope is a table, with the names declared in it so far.
type tableScope struct {
	*app.Table
	handlers, actions names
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
		l.app.Tables = append(l.app.Tables, table)
		scope := tableScope{Table: table, handlers: names{}, actions: names{}}
		for _, handler := range m.get("action_handlers").list() {
			l.readHandler(handler, scope)
		}
		m.refuse("maps", "a grain's maps need no declaration; remove it, and call g.Map(name)")
		m.done()
	}
}
