package engine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/upgrade"
)

// checkDrop refuses a name that stands for nothing that the plan removes. It is a mistake, and whoever gave it
// would take the data for deleted.
func checkDrop(plan *upgrade.Plan, drop []string) error {
	kept := upgrade.IDs(plan.New)
	var removed, aliases []string
	note := func(id uint32, name string, others ...string) {
		if !slices.Contains(kept, id) {
			removed, aliases = append(removed, name), append(aliases, others...)
		}
	}
	for _, t := range plan.Old.Topics {
		note(t.ID, t.Name)
	}
	for _, t := range plan.Old.Tables {
		note(t.ID, t.Name)
	}
	for _, a := range plan.Old.Actions {
		if a.Query != nil { // its table is the declared one's name and its own
			note(a.ID, a.Table, a.Name, a.Table+"."+a.Name, strings.TrimSuffix(a.Table, "."+a.Name))
		} else if a.Table != app.SourceTable {
			note(a.ID, a.Table+"."+a.Name, a.Name)
		}
	}
	for _, s := range plan.Old.Subscriptions {
		note(s.ID, s.Name, s.Topic, s.Table, s.Action, s.Table+"."+s.Action)
	}
	for _, name := range drop {
		switch {
		case slices.Contains(removed, name) || slices.Contains(aliases, name):
		case len(removed) == 0:
			return fmt.Errorf("--drop %.200q matches nothing, since this version removes nothing; leave it out", name)
		default:
			slices.Sort(removed)
			return fmt.Errorf("--drop %.200q matches nothing that this version removes, which is: %s", name, strings.Join(slices.Compact(removed), ", "))
		}
	}
	return nil
}
