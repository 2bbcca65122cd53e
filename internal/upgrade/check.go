package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/table"
	"github.com/grainmill/grainmill/topic"
)

// Inspection returns what to ask of a shard, given every shard's cursors.
func (p *Plan) Inspection(shard uint32, cursors []Cursors) Inspection {
	q := Inspection{App: p.Old.ID, Subscriptions: map[uint32]topic.Log{}, Taken: Cursors{}}
	for _, t := range p.Old.Topics {
		q.Topics = append(q.Topics, topic.Log(t.ID))
	}
	for _, s := range p.Old.Subscriptions {
		q.Subscriptions[s.ID] = topic.Log(topicID(p.Old, s.Topic))
		q.LosesSubscription = q.LosesSubscription || p.gone(s.ID)
	}
	for _, t := range p.Old.Tables {
		losing := Losing{Table: table.Of(t), Gone: p.gone(t.ID)}
		for _, a := range p.lostActions(t) {
			losing.Actions = append(losing.Actions, a.ID)
		}
		if losing.Gone && !p.consents(t.Name) || !losing.Gone && losing.Actions != nil {
			q.Tables = append(q.Tables, losing)
		}
	}
	for _, receiver := range cursors {
		for sender, offsets := range receiver {
			q.Taken[sender] = append(q.Taken[sender], offsets[shard])
		}
	}
	return q
}

func (p *Plan) gone(id uint32) bool { return !slices.Contains(IDs(p.New), id) }

func (p *Plan) lostActions(t *app.Table) []*app.Action {
	return slices.DeleteFunc(p.Old.ActionsOf(t.Name), func(a *app.Action) bool {
		return slices.ContainsFunc(p.New.Actions, func(next *app.Action) bool { return next.ID == a.ID }) || p.consents(a.Name, t.Name+"."+a.Name)
	})
}

// Check refuses a plan that would strand or repeat something that the shards hold.
func (p *Plan) Check(shards []Holdings) error {
	events, uses := map[uint32]uint64{}, map[uint32]string{}
	for _, h := range shards {
		for id, n := range h.Events {
			events[id] += n
		}
		for id, what := range h.Uses {
			uses[id] = cmp.Or(uses[id], what)
		}
	}
	p.problems = nil
	p.checkTopics(events, uses)
	for _, t := range p.Old.Tables {
		if p.gone(t.ID) {
			if uses[t.ID] != "" {
				p.needConsent(fmt.Sprintf("table %s is gone, and has %s", t.Name, uses[t.ID]), t.Name)
			}
			continue
		}
		for _, a := range p.lostActions(t) {
			if name := t.Name + "." + a.Name; uses[a.ID] != "" {
				p.needConsent(fmt.Sprintf("action %s is gone, and has %s", name, uses[a.ID]), name)
			}
		}
	}
	return errors.Join(p.problems...)
}

func (p *Plan) checkTopics(events map[uint32]uint64, uses map[uint32]string) {
	for _, t := range p.Old.Topics {
		switch {
		case !p.gone(t.ID):
		case events[t.ID] > 0:
			p.needConsent(fmt.Sprintf("topic %s is gone, and holds %s", t.Name, plural.Of(events[t.ID], "event")), t.Name)
		case uses[t.ID] != "":
			p.needConsent(fmt.Sprintf("topic %s is gone, and has events on their way to it", t.Name), t.Name)
		}
	}
	for _, s := range p.Old.Subscriptions {
		names := []string{s.Name, s.Topic, s.Table, s.Action, s.Table + "." + s.Action}
		switch {
		case !p.gone(s.ID):
		case events[s.ID] > 0:
			p.needConsent(fmt.Sprintf("subscription %s is gone, and has yet to process %s", s.Name, plural.Of(events[s.ID], "event")), names...)
		case uses[s.ID] != "":
			p.needConsent(fmt.Sprintf("subscription %s is gone, and has %s", s.Name, uses[s.ID]), names...)
		}
	}
	for _, s := range p.New.Subscriptions {
		if held := events[topicID(p.New, s.Topic)]; held > 0 && s.Start == app.StartUnset && !slices.Contains(IDs(p.Old), s.ID) {
			p.problems = append(p.problems, fmt.Errorf(
				"subscription %s is new, and topic %s already holds %s; give it `start: oldest`, `start: now` or a time", s.Name, s.Topic, plural.Of(held, "event")))
		}
	}
}
