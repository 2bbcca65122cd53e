package table

// View is a table as its dispatcher sees it: what Pebble holds, under the changes that it does not hold yet.
type View struct {
	Table
	Sealed, Open *Changes // both nil for the committed state
	Roster       *Roster
}

// View returns a view with no changes so far.
func (t Table) View() View {
	return View{Table: t, Sealed: new(Changes), Open: new(Changes), Roster: new(Roster)}
}

// Committed returns the view of what has committed, which any goroutine may read.
func (v *View) Committed() *View { return &View{Table: v.Table, Roster: v.Roster} }

// Unchanged reports whether Pebble holds all of each of up to warm.Few grains.
func (v *View) Unchanged(keys []string) bool {
	for _, c := range [...]*Changes{v.Open, v.Sealed} {
		c.Warm(keys)
		for _, key := range keys {
			if _, changed := c.heads.Get(key); changed || c.cells[key] != nil {
				return false
			}
		}
	}
	return true
}
