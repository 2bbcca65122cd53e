// Package upgrade decides how an app goes from one version to the next. What keeps its name keeps its id,
// and so its data. A version that would strand or lose anything is refused, unless the deploy names it
// as something to drop.
package upgrade

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/keys"
)

// Plan is the step from Old, which is empty for a new app, to New.
type Plan struct {
	Old, New *app.App
	LastID   uint32
	drop     []string
	problems []error
}

// NewPlan gives next its ids, and the version number of old. It refuses the changes that are wrong whatever
// the app holds.
func NewPlan(old, next *app.App, lastID uint32, drop []string) (*Plan, error) {
	p := &Plan{Old: old, New: next, LastID: lastID, drop: drop}
	if next.ID, next.Seed, next.Version = old.ID, old.Seed, old.Version; old.ID == 0 {
		next.ID, next.Seed = p.newID(), rand.Uint64()
	}
	for _, t := range next.Topics {
		if was, _ := old.Topic(t.Name); was != nil && p.sameKeys("topic", t.Name, was.KeyType, t.KeyType) {
			t.ID = was.ID
		} else {
			t.ID = p.newID()
		}
	}
	for _, t := range next.Tables {
		if was, _ := old.Table(t.Name); was != nil && p.keepsTable(was, t) {
			t.ID = was.ID
		} else {
			t.ID = p.newID()
		}
	}
	for _, a := range next.Actions {
		if was, _ := old.Action(a.Table, a.Name); was != nil && tableID(old, a.Table) == tableID(next, a.Table) {
			a.ID = was.ID
		} else {
			a.ID = p.newID()
		}
	}
	p.matchSubscriptions()
	p.markScattered()
	if p.LastID > keys.MaxID {
		p.problems = append(p.problems, fmt.Errorf("the server has used up its %d ids for topics, tables, actions and subscriptions", keys.MaxID))
	}
	return p, errors.Join(p.problems...)
}

func (p *Plan) newID() uint32 {
	p.LastID++
	return p.LastID
}

// keepsTable reports whether a table's grains carry over to the table of the same name.
func (p *Plan) keepsTable(was, next *app.Table) bool {
	return !p.changesQuery(next.Name) && p.sameKeys("table", next.Name, was.KeyType, next.KeyType)
}

func (p *Plan) sameKeys(noun, name string, was, next app.KeyType) bool {
	if was != next {
		p.needConsent(fmt.Sprintf("%s %s changes its key_type from %s to %s, so what it holds could not be found", noun, name, was, next), name)
	}
	return was == next
}

// consents reports whether the deploy drops something under any of its names.
func (p *Plan) consents(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(p.drop, name) })
}

func (p *Plan) needConsent(problem string, names ...string) {
	if !p.consents(names...) {
		p.problems = append(p.problems, fmt.Errorf("%s; undo that, or give it up with --drop %s", problem, names[0]))
	}
}

// matchSubscriptions lets a subscription keep its position by its name, on the same topic. It may move to
// another action; where several have one name, each stays with its own.
func (p *Plan) matchSubscriptions() {
	unmatched := slices.Clone(p.Old.Subscriptions)
	for _, s := range p.New.Subscriptions {
		s.ID = 0
	}
	for _, sameAction := range []bool{true, false} {
		for _, s := range p.New.Subscriptions {
			i := slices.IndexFunc(unmatched, func(was *app.Subscription) bool {
				return was.Name == s.Name && topicID(p.Old, was.Topic) == topicID(p.New, s.Topic) &&
					(!sameAction || was.Table == s.Table && was.Action == s.Action)
			})
			if i >= 0 && s.ID == 0 {
				s.ID = unmatched[i].ID
				unmatched = slices.Delete(unmatched, i, i+1)
			}
		}
	}
	for _, s := range p.New.Subscriptions {
		if s.ID == 0 {
			s.ID = p.newID()
		}
	}
}

// markScattered finds the subscriptions whose events may have to change shards. A mark outlives its reason,
// as the topic or the subscription's outboxes may still hold such events.
func (p *Plan) markScattered() {
	for _, t := range p.New.Topics {
		was, _ := p.Old.Topic(t.Name)
		if was == nil || was.ID != t.ID {
			was = &app.Topic{OneLog: t.TimeField != ""}
		}
		t.OneLog, t.HasRows = was.OneLog, was.HasRows ||
			slices.ContainsFunc(p.New.Actions, func(a *app.Action) bool { return slices.Contains(a.KeepsTime, t.Name) })
	}
	for _, s := range p.New.Subscriptions {
		from, _ := p.New.Topic(s.Topic)
		to, _ := p.New.Table(s.Table)
		s.Scattered = from.HasRows || from.OneLog || s.KeyField != "" || s.OneGrain || s.Lanes == 0 && to.KeyType == app.KeyLong && from.KeyType != app.KeyLong ||
			slices.ContainsFunc(p.Old.Subscriptions, func(was *app.Subscription) bool { return was.ID == s.ID && was.Scattered })
	}
}

// Both versions have been validated, so what they refer to exists.

func tableID(a *app.App, name string) uint32 {
	t, _ := a.Table(name)
	return t.ID
}

func topicID(a *app.App, name string) uint32 {
	t, _ := a.Topic(name)
	return t.ID
}

// IDs returns the ids of an app and of all its parts.
func IDs(a *app.App) []uint32 {
	if a.ID == 0 {
		return nil
	}
	ids := []uint32{a.ID}
	for _, t := range a.Topics {
		ids = append(ids, t.ID)
	}
	for _, t := range a.Tables {
		ids = append(ids, t.ID)
	}
	for _, action := range a.Actions {
		ids = append(ids, action.ID)
	}
	for _, s := range a.Subscriptions {
		ids = append(ids, s.ID)
	}
	return ids
}
