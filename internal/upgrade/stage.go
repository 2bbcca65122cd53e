package upgrade

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
	"github.com/grainmill/grainmill/topic"
)

// Logs says how far topics reach.
type Logs interface {
	End(topic.Log) topic.End
}

// Stage checks the plan against what the stopped app holds. It stages the removal of what goes, and the
// cursors of new subscriptions.
func (p *Plan) Stage(b *pebble.Batch, db pebble.Reader, logs Logs) error {
	p.problems = nil
	kept := IDs(p.New)
	if err := errors.Join(p.checkTopics(db, logs, kept), p.checkTables(db, kept), p.placeCursors(b, db, logs)); err != nil {
		return err
	}
	for _, id := range IDs(p.Old) {
		if id != 0 && !slices.Contains(kept, id) {
			keys.Drop(b, id)
		}
	}
	return errors.Join(p.problems...)
}

func (p *Plan) checkTopics(db pebble.Reader, logs Logs, kept []uint32) error {
	for _, t := range p.Old.Topics {
		end := logs.End(topic.Log(t.ID))
		first, err := topic.Log(t.ID).First(db, end)
		if err != nil {
			return err
		}
		if !slices.Contains(kept, t.ID) && first < end.Offset {
			p.needConsent(fmt.Sprintf("topic %s is gone, and holds %d events", t.Name, end.Offset-first), t.Name)
		}
	}
	for _, s := range p.Old.Subscriptions {
		offset, err := grain.ReadCursor(db, s.ID)
		if err != nil {
			return err
		}
		if lag := logs.End(topic.Log(topicID(p.Old, s.Topic))).Offset - offset; lag > 0 && !slices.Contains(kept, s.ID) {
			p.needConsent(fmt.Sprintf("subscription %s is gone, and has yet to process %d events", s.Name, lag),
				s.Name, s.Topic, s.Table, s.Action, s.Table+"."+s.Action)
		}
	}
	return nil
}

func (p *Plan) checkTables(db pebble.Reader, kept []uint32) error {
	for _, t := range p.Old.Tables {
		gone := !slices.Contains(kept, t.ID)
		actions := slices.DeleteFunc(p.Old.ActionsOf(t.Name), func(a *app.Action) bool {
			return slices.ContainsFunc(p.New.Actions, func(next *app.Action) bool { return next.ID == a.ID }) ||
				p.consents(a.Name, t.Name+"."+a.Name)
		})
		if gone && p.consents(t.Name) || !gone && len(actions) == 0 {
			continue
		}
		err := p.walkUses(db, t, func(action uint32, what string) bool {
			if gone {
				p.needConsent(fmt.Sprintf("table %s is gone, and has %s", t.Name, what), t.Name)
				return false
			}
			if i := slices.IndexFunc(actions, func(a *app.Action) bool { return a.ID == action }); i >= 0 {
				name := t.Name + "." + actions[i].Name
				p.needConsent(fmt.Sprintf("action %s is gone, and has %s", name, what), name)
				actions = slices.Delete(actions, i, i+1)
			}
			return len(actions) > 0
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// walkUses visits all that a table holds, with the action that each thing needs, until visit returns false.
func (p *Plan) walkUses(db pebble.Reader, spec *app.Table, visit func(action uint32, what string) bool) error {
	t, more := table.Of(spec), true
	use := func(action uint32, what string) bool {
		more = more && visit(action, what)
		return more
	}
	var timersErr error
	scanErr := t.Scan(db, table.Range{}, func(key string, head *cell.Head) bool {
		if use(0, "grains") && head.First != nil {
			timersErr = t.Grain(db, key).Timers(head, func(timer *cell.Timer) bool { return use(timer.Action, "timers or calls pending") })
		}
		return more && timersErr == nil
	})
	return errors.Join(scanErr, timersErr,
		grain.WalkParked(db, t, func(_ string, m *wire.Message) bool { return use(m.Action, "messages queued") }),
		grain.WalkDead(db, p.Old.ID, 0, func(l *grain.DeadLetter) bool { return l.Table != t.ID || use(l.Message.Action, "dead letters") }),
	)
}

func (p *Plan) placeCursors(b *pebble.Batch, db pebble.Reader, logs Logs) error {
	for _, s := range p.New.Subscriptions {
		if slices.Contains(IDs(p.Old), s.ID) {
			continue
		}
		log := topic.Log(topicID(p.New, s.Topic))
		end := logs.End(log)
		offset, err := log.First(db, end)
		switch {
		case err != nil:
		case s.Start == app.StartNow:
			offset = end.Offset
		case s.Start == app.StartAtTime:
			offset, err = log.SeekTime(db, end, s.StartTime.UnixMilli())
		case s.Start == app.StartUnset && offset < end.Offset:
			p.problems = append(p.problems, fmt.Errorf(
				"subscription %s is new, and topic %s already holds %d events; give it `start: oldest`, `start: now` or a time",
				s.Name, s.Topic, end.Offset-offset))
		}
		if err != nil {
			return err
		}
		grain.WriteCursor(b, s.ID, offset)
	}
	return nil
}
