package backup

import (
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/upgrade"
	"github.com/grainmill/grainmill/topic"
)

// The kinds of Repair.
const (
	MissingShard = "missing_shard"
	LostDeploy   = "lost_deploy"
	Lost         = "lost"
	Doubled      = "maybe_doubled"
	Consumer     = "consumer_moved_back"
)

// Repair is something that did not fit, because the copies stood at different points.
type Repair struct {
	Kind  string `json:"kind"`
	App   string `json:"app,omitempty"`
	Shard int    `json:"shard"`
	Count uint64 `json:"count,omitempty"` // of batches of messages, or of a subscription's events
	Text  string `json:"text"`
}

// actionIDs leaves room for the ids of actions that a lost deploy dropped: no gate lists them, but a queued message may.
const actionIDs = 1 << 16

// mender makes a catalogue and its shards fit together.
type mender struct {
	state   *catalog.State
	shards  []mended
	repairs []Repair
}

type mended struct {
	*ledger.Ledger
	db *pebble.DB
}

func (m *mender) note(r Repair, format string, args ...any) {
	r.Text = fmt.Sprintf(format, args...)
	m.repairs = append(m.repairs, r)
}

func (m *mender) mend() error {
	m.overtakeGates()
	for id, s := range m.shards {
		b := s.db.NewBatch()
		var err error
		for _, entry := range m.state.Apps {
			err = errors.Join(err, m.mendCursors(b, entry.App, id), m.mendConsumers(b, entry.App, id))
		}
		if err := errors.Join(err, b.Commit(pebble.NoSync), b.Close()); err != nil {
			return err
		}
	}
	return nil
}

// overtakeGates moves the catalogue past every gate. Each shard then switches to the catalogue's version of
// each app, as after any deploy, and drops what that lacks.
func (m *mender) overtakeGates() {
	known, lastID := m.state.Revision, m.state.LastID
	for id, s := range m.shards {
		gates := s.Gates()
		slices.SortFunc(gates, func(a, b ledger.Gate) int { return int(a.App) - int(b.App) })
		for _, gate := range gates {
			if gate.Revision <= known {
				continue
			}
			m.state.Revision = max(m.state.Revision, gate.Revision)
			entry, repair := m.state.AppByID(gate.App), Repair{Kind: LostDeploy, Shard: id}
			switch {
			case entry == nil && gate.Version == 0:
			case entry == nil:
				m.note(repair, "shard %d ran an app that the catalogue does not know: its data there is dropped", id)
			case gate.Version == entry.App.Version: // only a pause was lost
				continue
			case gate.Version == 0:
				repair.App = entry.App.Name
				m.note(repair, "shard %d had removed app %s, which is back without its data there", id, repair.App)
			default:
				repair.App = entry.App.Name
				m.note(repair, "shard %d ran version %d of %s and goes back to version %d: what only the later one had is dropped there, and what it dropped stays lost",
					id, gate.Version, repair.App, entry.App.Version)
			}
			m.state.LastID = max(m.state.LastID, slices.Max(append([]uint32{lastID, gate.App}, gate.IDs...))+actionIDs)
		}
	}
}

// mendCursors brings a shard's cursors within what the senders' outboxes hold.
func (m *mender) mendCursors(b *pebble.Batch, a *app.App, to int) error {
	for _, owner := range upgrade.Senders(a) {
		unit, of := "message batch", ""
		if i := slices.IndexFunc(a.Subscriptions, func(s *app.Subscription) bool { return s.ID == owner }); i >= 0 {
			unit, of = "event", " of subscription "+a.Subscriptions[i].Name
		}
		for from, sender := range m.shards {
			outbox, name := grain.Outbox(owner, uint32(to)), keys.Pair(owner, uint32(from))
			end := sender.End(outbox)
			first, firstErr := outbox.First(sender.db, end)
			cursor, err := grain.ReadCursor(m.shards[to].db, name)
			switch {
			case firstErr != nil || err != nil:
				return errors.Join(firstErr, err)
			case cursor > end.Offset:
				grain.WriteCursor(b, name, end.Offset)
				m.note(Repair{Kind: Doubled, App: a.Name, Shard: to, Count: cursor - end.Offset},
					"shard %d took %s%s that shard %d has no record of sending: the effects stand without their cause, and happen twice if it is repeated",
					to, plural.Of(cursor-end.Offset, unit), of, from)
			case cursor < first:
				grain.WriteCursor(b, name, first)
				m.note(Repair{Kind: Lost, App: a.Name, Shard: to, Count: first - cursor},
					"shard %d has no record of %s%s that shard %d delivered and no longer holds: the effects are lost", to, plural.Of(first-cursor, unit), of, from)
			}
		}
	}
	return nil
}

// mendConsumers moves back the named consumers that have read events which are now lost.
func (m *mender) mendConsumers(b *pebble.Batch, a *app.App, id int) (err error) {
	end := func(shard int, log topic.Log) uint64 { return m.shards[shard].End(log).Offset }
	for _, t := range a.Topics {
		err = errors.Join(err, keys.Walk(m.shards[id].db, keys.Consumers.Range(t.ID), func(key, position []byte) bool {
			if now := engine.ClampPosition(string(position), end, len(m.shards)); now != string(position) {
				keys.Set(b, key, []byte(now))
				m.note(Repair{Kind: Consumer, App: a.Name, Shard: id}, "consumer %q had read events of topic %s that are lost", key[keys.PrefixSize:], t.Name)
			}
			return true
		}))
	}
	return err
}
