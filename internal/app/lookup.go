package app

import (
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/fault"
)

// Topic returns the topic of that name, or an error that lists the app's topics.
func (a *App) Topic(name string) (*Topic, error) {
	return find("app "+a.Name, "topic", name, a.Topics, func(t *Topic) string { return t.Name })
}

// Table returns the table of that name, or an error that lists the app's tables.
func (a *App) Table(name string) (*Table, error) {
	if i := slices.IndexFunc(a.Tables, func(t *Table) bool { return t.Name == name }); i >= 0 {
		return a.Tables[i], nil
	}
	return find("app "+a.Name, "table", name, a.ShownTables(), func(t *Table) string { return t.Name })
}

// Action returns a table's action, or an error that lists the table's actions.
func (a *App) Action(table, name string) (*Action, error) {
	if i := slices.IndexFunc(a.Actions, func(x *Action) bool { return x.Table == table && x.Name == name }); i >= 0 {
		return a.Actions[i], nil
	}
	if _, err := a.Table(table); err != nil {
		return nil, err
	}
	return find("table "+table, "action", name, a.ActionsOf(table), func(x *Action) string { return x.Name })
}

// ActionsOf returns the actions of a table.
func (a *App) ActionsOf(table string) []*Action {
	return slices.DeleteFunc(slices.Clone(a.Actions), func(x *Action) bool { return x.Table != table })
}

func find[T any](owner, noun, name string, all []*T, nameOf func(*T) string) (*T, error) {
	if i := slices.IndexFunc(all, func(x *T) bool { return nameOf(x) == name }); i >= 0 {
		return all[i], nil
	}
	if len(all) == 0 {
		return nil, fault.NotFound.Errorf("%s has no %s %q, nor any other", owner, noun, name)
	}
	names := make([]string, len(all))
	for i, x := range all {
		names[i] = nameOf(x)
	}
	return nil, fault.NotFound.Errorf("%s has no %s %q; it has %s", owner, noun, name, strings.Join(names, ", "))
}
