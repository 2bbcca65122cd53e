package query

import (
	"slices"

	"github.com/grainmill/grainmill/internal/aggregate"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/window"
	"github.com/grainmill/grainmill/internal/wire"
)

// The maps of a partition's aggregates.
const (
	liveMap    = "_groups"
	foreverMap = "_forever"
	valuesMap  = "_values"
)

// group is a group that the turn has touched.
type group struct {
	*aggregate.Group
	key     []byte
	changed bool

	// What it has to show for the present step: a signal, or once that is settled, an encoded row.
	listed bool
	kind   window.Signal
	event  window.Event
	row    []byte
}

func (g *group) change(arguments schema.Row, adds bool) {
	if g.changed = true; adds {
		g.Change(arguments, 1)
	} else {
		g.Change(arguments, -1)
	}
}

// groups decodes each group of a partition once in a turn, and writes it back once. Without group by
// there is one, which is saved in the grain's value.
type groups struct {
	plan            *Plan
	forever, stores bool // what the functions need
	turn            *turn.Turn
	values          turn.Map

	byKey   map[string]*group
	all     []*group // those past used are spare
	used    int
	scratch []byte
}

func (gs *groups) init(p *Plan) {
	gs.plan, gs.byKey = p, map[string]*group{}
	gs.forever = slices.ContainsFunc(p.funcs, aggregate.Func.Forever)
	gs.stores = slices.ContainsFunc(p.funcs, func(f aggregate.Func) bool { return f.Stores })
}

func (gs *groups) load(t *turn.Turn, live, forever string) {
	gs.turn, gs.values = t, t.Map(valuesMap)
	if gs.plan.groupBy == nil {
		gs.used = 0
		gs.take(live, forever)
		return
	}
	for _, g := range gs.all[:gs.used] { // clear would cost as much as the map's largest size
		delete(gs.byKey, g.Key)
	}
	gs.used = 0
}

func (gs *groups) take(live, forever string) *group {
	if gs.used == len(gs.all) {
		gs.all = append(gs.all, &group{Group: aggregate.NewGroup(gs.plan.funcs, &gs.values)})
	}
	g := gs.all[gs.used]
	gs.used++
	g.changed = false
	if g.Load(live); gs.forever {
		g.LoadForever(forever)
	}
	return g
}

// of returns the group of a row.
func (gs *groups) of(row schema.Row) *group {
	if gs.plan.groupBy == nil {
		return gs.all[0]
	}
	gs.scratch = gs.scratch[:0]
	for _, i := range gs.plan.groupBy {
		gs.scratch = schema.AppendIdentity(gs.scratch, row[i])
	}
	key := wire.View(gs.scratch)
	if g := gs.byKey[key]; g != nil {
		return g
	}
	var forever value.Value
	if gs.forever {
		forever = gs.turn.Map(foreverMap).Get(key)
	}
	g := gs.take(value.Raw(gs.turn.Map(liveMap).Get(key)), value.Raw(forever))
	g.key = append(g.key[:0], key...)
	g.Key = wire.View(g.key)
	gs.byKey[g.Key] = g
	return g
}

func (gs *groups) reset() {
	for _, g := range gs.all[:gs.used] {
		g.Load("")
	}
	if gs.plan.groupBy != nil {
		gs.turn.Map(liveMap).DeleteRange("", "")
	}
	if gs.stores {
		gs.values.DeleteRange("", "")
	}
}

// save writes back the groups that have changed, and returns what belongs in the grain's value.
func (gs *groups) save() (live, forever string) {
	if gs.plan.groupBy == nil {
		return gs.encode(gs.all[0])
	}
	for _, g := range gs.all[:gs.used] {
		if g.changed {
			live, forever := gs.encode(g)
			put(gs.turn.Map(liveMap), g.Key, live)
			if gs.forever {
				put(gs.turn.Map(foreverMap), g.Key, forever)
			}
		}
	}
	return "", ""
}

func (gs *groups) encode(g *group) (live, forever string) {
	b := g.Append(gs.scratch[:0])
	split := len(b)
	if gs.forever {
		b = g.AppendForever(b)
	}
	gs.scratch = b
	return wire.View(b[:split]), wire.View(b[split:])
}

func put(m turn.Map, key, state string) {
	if state == "" {
		m.Delete(key)
	} else {
		m.Put(key, value.SharedBytes(state))
	}
}
