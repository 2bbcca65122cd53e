package grain

import "slices"

// group is tables whose inputs are merged in order of time, and which so share a frontier: every event
// logged for them before it is in its grain's mailbox. Timers fire up to the frontier and no further,
// which keeps a backlog or an outage from letting a timer overtake an event.
//
// A table is a group of its own, unless it publishes under its turns' times, as a query does, to a topic
// that another table also does that to. Such a topic is complete only up to its writers' progress, and
// that holds back the frontier of whoever reads it.
type group struct {
	tables  []*tableState
	sources []*source
	ordered bool // it publishes rows that keep their time
	working int  // its grains that have messages and are not blocked

	frontier int64
	settled  int64 // the frontier as it was when what had been admitted had also been run
	progress int64 // all its rows from before this time are in their logs
	wanted   int64 // a frontier that someone waits for

	openRows, sealedRows bool  // the open or the sealed epoch has such rows
	sealedProgress       int64 // its progress once the sealed epoch has committed
}

// planGroups returns the groups, each after those that it reads from. Where queries form a cycle, the
// one that closes it does not wait for its input's progress.
func (d *Dispatcher) planGroups(sources []*source) []*group {
	var groups []*group
	writers := map[string]*group{} // by topic
	for _, spec := range d.App.Tables {
		t := d.tables[spec.ID]
		t.group = &group{tables: []*tableState{t}}
		for _, action := range d.App.ActionsOf(spec.Name) {
			for _, topic := range action.KeepsTime {
				if other := writers[topic]; other != nil && other.tables[0].group != t.group {
					other.tables[0].group.absorb(t.group)
				}
				writers[topic], t.group.ordered = t.group, true
			}
		}
	}
	for _, s := range sources {
		s.table.group.sources = append(s.table.group.sources, s)
	}

	visiting := map[*group]bool{}
	var visit func(g *group)
	visit = func(g *group) {
		if visiting[g] || slices.Contains(groups, g) {
			return
		}
		visiting[g] = true
		for _, s := range g.sources {
			if w := writers[s.Topic]; w != nil && !visiting[w.tables[0].group] {
				s.writer = w.tables[0].group
				visit(s.writer)
			}
		}
		visiting[g], groups = false, append(groups, g)
	}
	for _, spec := range d.App.Tables {
		visit(d.tables[spec.ID].group)
	}
	return groups
}

func (g *group) absorb(other *group) {
	for _, t := range other.tables {
		t.group = g
	}
	g.tables = append(g.tables, other.tables...)
}

// unfinished reports whether the group may yet publish rows from before its frontier.
func (g *group) unfinished() bool {
	return g.working > 0 || g.settled < g.frontier ||
		slices.ContainsFunc(g.tables, func(t *tableState) bool { return t.wakes.next() <= g.frontier })
}

func (d *Dispatcher) orderedWork() bool {
	return slices.ContainsFunc(d.groups, func(g *group) bool { return g.ordered && g.unfinished() })
}

// passProgress lets the readers of a group go on, if it has nothing more to say about the past.
func (d *Dispatcher) passProgress(g *group) {
	if g.ordered && g.progress < g.frontier && !g.openRows && !g.sealedRows && !g.unfinished() {
		g.progress, d.again = g.frontier, true
	}
}

func (d *Dispatcher) tableNamed(name string) *tableState {
	spec, _ := d.App.Table(name) // the app has been validated
	return d.tables[spec.ID]
}
