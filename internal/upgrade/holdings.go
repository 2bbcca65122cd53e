package upgrade

import (
	"errors"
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

// Senders returns the ids of what has outboxes in an app.
func Senders(a *app.App) []uint32 {
	ids := []uint32{a.ID}
	for _, s := range a.Subscriptions {
		if s.Scattered {
			ids = append(ids, s.ID)
		}
	}
	return ids
}

// Cursors has, for each sender, an offset in an outbox for each shard.
type Cursors map[uint32][]uint64

// ReadCursors returns how far a shard has taken what the others have sent to it.
func ReadCursors(db pebble.Reader, senders []uint32, shards uint32) (Cursors, error) {
	cursors := Cursors{}
	for _, id := range senders {
		for from := range shards {
			offset, err := grain.ReadCursor(db, keys.Pair(id, from))
			if err != nil {
				return nil, err
			}
			cursors[id] = append(cursors[id], offset)
		}
	}
	return cursors, nil
}

// Inspection is what a plan must know of one shard, on which the app is paused.
type Inspection struct {
	App           uint32
	Topics        []topic.Log
	Subscriptions map[uint32]topic.Log
	Tables        []Losing
	Taken         Cursors // in this shard's outboxes

	LosesSubscription bool
}

// Losing is a table that is to go, or to lose actions, without consent.
type Losing struct {
	Table   table.Table
	Gone    bool
	Actions []uint32
}

// Holdings answers an Inspection, by id.
type Holdings struct {
	Events map[uint32]uint64 // that a topic holds, or that a subscription has yet to process
	Uses   map[uint32]string // something that needs a table, an action, a topic or a subscription
}

// Run inspects a shard.
func (q *Inspection) Run(db pebble.Reader, logs Logs) (Holdings, error) {
	h := Holdings{Events: map[uint32]uint64{}, Uses: map[uint32]string{}}
	var errs []error
	for _, log := range q.Topics {
		first, err := log.First(db, logs.End(log))
		h.Events[uint32(log)], errs = logs.End(log).Offset-first, append(errs, err)
	}
	for id, log := range q.Subscriptions {
		offset, err := grain.ReadCursor(db, id)
		h.Events[id], errs = logs.End(log).Offset-offset, append(errs, err)
		for to, taken := range q.Taken[id] {
			h.Events[id] += logs.End(grain.Outbox(id, uint32(to))).Offset - taken
		}
	}
	mailed := map[uint32]bool{}
	for to, taken := range q.Taken[q.App] {
		outbox := grain.Outbox(q.App, uint32(to))
		errs = append(errs, grain.MailUses(db, outbox, taken, logs.End(outbox), mailed))
	}
	for id := range mailed {
		h.Uses[id] = "messages queued"
	}
	if q.LosesSubscription {
		errs = append(errs, grain.WalkDead(db, q.App, 0, func(l *grain.DeadLetter) bool {
			if l.Subscription != 0 {
				h.Uses[l.Subscription] = "dead letters"
			}
			return true
		}))
	}
	for _, t := range q.Tables {
		wanted := slices.Clone(t.Actions)
		errs = append(errs, q.walkUses(db, t.Table, func(action uint32, what string) bool {
			if t.Gone {
				h.Uses[t.Table.ID] = what
			} else if i := slices.Index(wanted, action); i >= 0 {
				h.Uses[action], wanted = what, slices.Delete(wanted, i, i+1)
			}
			return !t.Gone && len(wanted) > 0
		}))
	}
	return h, errors.Join(errs...)
}

// walkUses visits all that a table holds, with the action that each thing needs, until visit returns false.
func (q *Inspection) walkUses(db pebble.Reader, t table.Table, visit func(action uint32, what string) bool) error {
	more := true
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
		grain.WalkDead(db, q.App, 0, func(l *grain.DeadLetter) bool { return l.Table != t.ID || use(l.Message.Action, "dead letters") }),
	)
}
