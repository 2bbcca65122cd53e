package upgrade

import (
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
)

// changesQuery reports whether a table holds the state of a query that the new version spells otherwise.
// No other query could read that state, so the table starts afresh, and that needs consent.
func (p *Plan) changesQuery(table string) bool {
	was, next := queryOf(p.Old, table), queryOf(p.New, table)
	switch {
	case was == nil && next != nil:
		p.needConsent(fmt.Sprintf("table %s would hold the windows of a query in place of its grains", table), table)
	case was == nil || !was.Query.Stateful || next != nil && next.Query.Meaning == was.Query.Meaning:
		return false
	default:
		now := "it is gone"
		if next != nil {
			now = next.Query.Meaning
		}
		names := []string{table, was.Name, strings.TrimSuffix(table, "."+was.Name)}
		p.needConsent(fmt.Sprintf("query %s has changed\n  was: %s\n  now: %s\nso its state would be discarded: its windows and aggregates, with the rows that they have yet to give, "+
			"and any events queued or set aside for them. It would go on, empty, from its place in its topic", table, was.Query.Meaning, now), names...)
		p.drop = append(slices.Clip(p.drop), table) // if consent is missing, the plan goes no further
	}
	return true
}

func queryOf(a *app.App, table string) *app.Action {
	if actions := a.ActionsOf(table); len(actions) == 1 && actions[0].Query != nil {
		return actions[0]
	}
	return nil
}
