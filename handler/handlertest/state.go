package handlertest

import (
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
)

// ref ends the test at an unknown table, so that fault.NotFound can only mean that there is no such grain.
func (a *App) ref(table, key string) engine.GrainRef {
	a.t.Helper()
	_, err := a.node.App.Table(table)
	a.check(err)
	return engine.GrainRef{App: a.node.App.Name, Table: table, Key: key}
}

func (a *App) found(err error) bool {
	a.t.Helper()
	if fault.ClassOf(err) != fault.NotFound {
		a.check(err)
	}
	return err == nil
}

// Get returns a grain's value, which is absent if it has none or there is no such grain.
func (a *App) Get(table, key string) handler.Value {
	a.t.Helper()
	v, err := a.node.Get(a.ctx, a.ref(table, key))
	a.found(err)
	return v
}

// Exists reports whether a grain has a value, a map, a list or a timer.
func (a *App) Exists(table, key string) bool {
	a.t.Helper()
	_, err := a.node.Get(a.ctx, a.ref(table, key))
	return a.found(err)
}

// Map returns all of a grain's map.
func (a *App) Map(table, key, name string) map[string]handler.Value {
	a.t.Helper()
	return a.entries(func(r engine.Range) (engine.EntryPage, error) {
		page, err := a.node.MapRange(a.ctx, a.ref(table, key), name, r, 0)
		a.found(err)
		return page, nil
	})
}

// Scan returns the value of each grain in a table, by its key.
func (a *App) Scan(table string) map[string]handler.Value {
	a.t.Helper()
	return a.entries(func(r engine.Range) (engine.EntryPage, error) {
		return a.node.Scan(a.ctx, a.node.App.Name, table, r, 0)
	})
}

func (a *App) entries(read func(engine.Range) (engine.EntryPage, error)) map[string]handler.Value {
	a.t.Helper()
	all := map[string]handler.Value{}
	for from := ""; ; {
		page, err := read(engine.Range{From: from})
		a.check(err)
		for _, entry := range page.Entries {
			all[entry.Key] = entry.Value
		}
		if from = page.Next; from == "" {
			return all
		}
	}
}

// List returns all of a grain's list, oldest first.
func (a *App) List(table, key, name string) (items []handler.Value) {
	a.t.Helper()
	for {
		page, err := a.node.ListRange(a.ctx, a.ref(table, key), name, len(items), 0)
		if items = append(items, page.Items...); !a.found(err) || len(items) == page.Len {
			return items
		}
	}
}

// Put sets a grain's value as a client would, to prepare a test or to give it reference data.
func (a *App) Put(table, key string, v handler.Value) {
	a.t.Helper()
	a.write(table, engine.Write{Key: key, Op: wire.SetValue, Value: v})
}

// MapPut sets an entry of a grain's map.
func (a *App) MapPut(table, key, name, mapKey string, v handler.Value) {
	a.t.Helper()
	a.write(table, engine.Write{Key: key, Op: wire.SetEntry, Map: name, MapKey: mapKey, Value: v})
}

// Delete removes a grain with its maps, lists and timers.
func (a *App) Delete(table, key string) {
	a.t.Helper()
	a.write(table, engine.Write{Key: key, Op: wire.DeleteGrain})
}

// write does not wait for a blocked grain: there the change queues behind the failing message.
func (a *App) write(table string, w engine.Write) {
	a.t.Helper()
	a.begin(func(id string) (handler.Value, error) {
		return handler.Value{}, a.node.Write(a.ctx, a.node.App.Name, table, id, []engine.Write{w})
	})
}
