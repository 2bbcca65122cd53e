// Package aggregate keeps the running aggregates of one group, as events enter and leave it.
//
// A group's state is a few bytes for each aggregate, whatever the number of its events. What must grow
// with them, such as the values behind a distinctCount, lies in a Store under the group's key.
package aggregate

import (
	"fmt"
	"iter"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Names lists the aggregate functions, for messages.
const Names = "sum, count, avg, min, max, distinctCount, stdDev, minForever, maxForever"

// Order says how events leave a group. The more that is known, the less min and max must keep.
type Order uint8

// The orders.
const (
	AnyOrder    Order = iota
	OldestFirst       // in the order in which they entered
	AllAtOnce         // never, or all in one step
)

// Store is an ordered map.
type Store interface {
	Get(key string) value.Value
	Put(key string, v value.Value)
	Delete(key string)
	Range(from, to string) iter.Seq2[string, value.Value]
}

// accumulator is the state of one aggregate. Loading from an exhausted reader empties it.
type accumulator interface {
	change(v value.Value, sign int64)
	result() value.Value
	load(r *wire.Reader)
	append(b []byte) []byte
}

// Func is an aggregate function, applied to a type.
type Func struct {
	Result  schema.Type
	Stores  bool // it uses the Store
	forever bool
	nulls   bool // null is a value to it
	make    func(place) accumulator
}

// Known reports whether name is an aggregate function's, in any case.
func Known(name string) bool {
	return strings.Contains(strings.ToLower(", "+Names+","), ", "+strings.ToLower(name)+",")
}

// New returns the known function of that name over values of type t, which leave in the given order.
func New(name string, t schema.Type, order Order) (Func, error) {
	lower := strings.ToLower(name)
	switch lower {
	case "count":
		return Func{Result: schema.Long, nulls: true, make: func(place) accumulator { return new(counter) }}, nil
	case "distinctcount":
		return Func{Result: schema.Long, nulls: true, Stores: true, make: func(p place) accumulator { return &distinct{place: p} }}, nil
	}
	if !t.Numeric() {
		return Func{}, fmt.Errorf("%s takes a number, not %s", name, t.Noun())
	}
	switch mean := lower == "avg"; {
	case lower == "stddev":
		return Func{Result: schema.Double, make: func(place) accumulator { return new(deviation) }}, nil
	case lower != "sum" && !mean:
		return newExtreme(lower, t, order), nil
	case !t.Integer():
		return Func{Result: schema.Double, make: func(place) accumulator { return &floatSum{mean: mean} }}, nil
	case mean:
		return Func{Result: schema.Double, make: func(place) accumulator { return &integerSum{mean: true} }}, nil
	}
	return Func{Result: schema.Long, make: func(place) accumulator { return new(integerSum) }}, nil
}

// Group holds the aggregates of one group while a turn works on it. It can be loaded again for another.
type Group struct {
	Key string // no group's key is a prefix of another's

	store  Store
	funcs  []Func
	states []accumulator
	events int64
	reader wire.Reader // here, since a local one would be allocated for each load
}

// NewGroup makes an empty group.
func NewGroup(funcs []Func, store Store) *Group {
	g := &Group{store: store, funcs: funcs}
	for i, f := range funcs {
		g.states = append(g.states, f.make(place{g, i}))
	}
	return g
}

// Forever reports whether f outlasts the events of its group.
func (f Func) Forever() bool { return f.forever }

// Change adds an event's arguments, one for each function, if sign is 1, and removes them if it is -1.
func (g *Group) Change(args schema.Row, sign int64) {
	g.events += sign
	for i, state := range g.states {
		if f := &g.funcs[i]; (f.nulls || args[i].Exists()) && (sign > 0 || !f.forever) {
			state.change(args[i], sign)
		}
	}
}

// Results fills row with the value of each function.
func (g *Group) Results(row schema.Row) {
	for i, state := range g.states {
		row[i] = state.result()
	}
}

// Load restores what Append wrote. Loading "" empties the group, though not the Store.
func (g *Group) Load(saved string) {
	g.reader = wire.NewReader(saved)
	g.events = int64(g.reader.Uint())
	g.load(false)
}

// LoadForever restores what AppendForever wrote.
func (g *Group) LoadForever(saved string) {
	g.reader = wire.NewReader(saved)
	g.load(true)
}

func (g *Group) load(forever bool) {
	for i, state := range g.states {
		if g.funcs[i].forever == forever {
			state.load(&g.reader)
		}
	}
}

// Append appends the aggregates over the group's present events, or nothing if it has none.
func (g *Group) Append(b []byte) []byte {
	if g.events == 0 {
		return b
	}
	return g.append(wire.AppendUint(b, uint64(g.events)), false)
}

// AppendForever appends the aggregates that outlast the events.
func (g *Group) AppendForever(b []byte) []byte { return g.append(b, true) }

func (g *Group) append(b []byte, forever bool) []byte {
	for i, state := range g.states {
		if g.funcs[i].forever == forever {
			b = state.append(b)
		}
	}
	return b
}

// place is one aggregate's part of the Store.
type place struct {
	group *Group
	index int
}

func (p place) prefix() []byte {
	return wire.AppendUint(append(make([]byte, 0, len(p.group.Key)+24), p.group.Key...), uint64(p.index))
}

// count adds sign to the number under key, and returns the result.
func (p place) count(key []byte, sign int64) int64 {
	store, name := p.group.store, wire.View(key)
	n := store.Get(name).Int() + sign
	if n == 0 {
		store.Delete(name)
	} else {
		store.Put(name, value.Int(n))
	}
	return n
}

type counter struct{ n int64 }

func (c *counter) change(_ value.Value, sign int64) { c.n += sign }
func (c *counter) result() value.Value              { return value.Int(c.n) }
func (c *counter) load(r *wire.Reader)              { c.n = int64(r.Uint()) }
func (c *counter) append(b []byte) []byte           { return wire.AppendUint(b, uint64(c.n)) }

// distinct counts the values whose number of copies in the Store is above zero.
type distinct struct {
	counter
	place
}

func (d *distinct) change(v value.Value, sign int64) {
	if copies := d.count(schema.AppendIdentity(d.prefix(), v), sign); copies == 0 || copies == sign {
		d.n += sign
	}
}
