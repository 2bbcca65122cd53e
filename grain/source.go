package grain

import (
	"fmt"
	"strconv"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// source is a subscription being read: from its topic, or from the outbox in which a shard forwards it.
type source struct {
	*app.Subscription
	inlet   *inlet // nil for the topic
	lanes   []string
	index   int
	table   *tableState
	action  uint32
	sameKey bool // its topic's keys are its table's, as they are
	id      wire.ID
	cursor  *topic.Cursor
	saved   uint64
	writer  *group // whose progress the topic waits for, if any
}

// ReadCursor returns the offset of a subscription's next event.
func ReadCursor(db pebble.Reader, subscription uint32) (uint64, error) {
	stored, err := keys.Get(db, keys.Progress.Of(subscription))
	r := wire.NewReader(stored)
	return r.Uint(), err
}

// WriteCursor stages a subscription's cursor. Once it has a dispatcher, only that may.
func WriteCursor(b *pebble.Batch, subscription uint32, offset uint64) {
	keys.Set(b, keys.Progress.Of(subscription), wire.AppendUint(nil, offset))
}

func (d *Dispatcher) planIntake() error {
	d.window = d.Tuning.WindowBytes
	d.topics = map[uint32]*app.Topic{}
	for _, spec := range d.App.Topics {
		d.topics[spec.ID] = spec
	}
	for i, sub := range d.App.Subscriptions {
		spec, err := d.App.Topic(sub.Topic)
		if err != nil {
			return err
		}
		action, err := d.App.Action(sub.Table, sub.Action)
		if err != nil {
			return err
		}
		s := &source{Subscription: sub, index: i, table: d.tableNamed(sub.Table), action: action.ID}
		s.sameKey = sub.KeyField == "" && !sub.OneGrain && sub.Lanes == 0 && spec.KeyType == s.table.KeyType
		s.id = wire.IDOf(d.App.Seed, fmt.Sprint("subscription ", sub.ID, " on ", d.Home))
		s.lanes = d.laneKeys(sub.Lanes)
		if s.saved, err = ReadCursor(d.db, sub.ID); err != nil {
			return err
		}
		s.cursor = topic.Log(spec.ID).Cursor(s.saved)
		d.sources, d.logs = append(d.sources, s), append(d.logs, topic.Log(spec.ID))
	}
	d.ends, d.groups = make([]topic.End, len(d.logs)), d.planGroups(d.sources)
	return d.planExchange()
}

// laneKeys returns keys of this shard, so that the events that share lanes need not leave it.
func (d *Dispatcher) laneKeys(lanes uint64) (keys []string) {
	for i := 0; uint64(len(keys)) < lanes; i++ {
		if key := strconv.Itoa(i); d.shardOf(key) == d.Home {
			keys = append(keys, key)
		}
	}
	return keys
}

// completeUpTo returns the time before which a source that has been read to its end will have no more events.
func (d *Dispatcher) completeUpTo(s *source) int64 {
	switch {
	case s.inlet != nil:
		return s.inlet.progress
	case s.writer != nil:
		return s.writer.progress
	}
	return d.clock
}

func (d *Dispatcher) peek(s *source) (e *wire.Event) {
	var err error
	if s.inlet != nil {
		e, err = s.cursor.Next()
	} else {
		e, err = s.cursor.Peek(d.db, d.ends[s.index])
	}
	if err != nil {
		d.fail(fmt.Errorf("read topic %s: %w", s.Topic, err))
		return nil
	}
	return e
}

// grainOf returns the key of the grain of an event that is re-keyed.
func (s *source) grainOf(eventKey string, payload value.Value) (key string, err error) {
	switch {
	case s.OneGrain:
	case s.Lanes > 0:
		key = s.lanes[xxhash.Sum64String(eventKey)%s.Lanes]
	case s.KeyField == "":
		key, err = s.table.KeyType.Canonical(eventKey)
	default:
		if key, err = s.table.KeyType.FromField(value.Field(payload, s.KeyField)); err != nil {
			err = fmt.Errorf("field %q: %w", s.KeyField, err)
		}
	}
	return key, err
}
