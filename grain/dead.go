package grain

import (
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

type deadLetters struct {
	last  uint64 // a number is above 0, and names its shard modulo their count
	count int
	// Letters are read from disk, so one change must commit before the next begins.
	changing sync.Mutex
}

// letter is a message that has been set aside.
type letter struct {
	table        uint32
	key          string
	subscription uint32 // instead of key, for an event that has no grain
	attempts     int
	cause        string
	message      string
}

// DeadLetter is a message that was set aside for good.
type DeadLetter struct {
	Number       uint64
	Table        uint32
	Key          string
	Subscription uint32 // if not 0, the event could not be routed, and Key is empty
	Attempts     int
	Time         int64 // when it was set aside, in Unix milliseconds
	Error        string
	Message      wire.Message
}

func deadKey(app uint32, number uint64) []byte {
	return binary.BigEndian.AppendUint64(keys.Dead.Of(app), number)
}

func (l *deadLetters) load(db pebble.Reader, app uint32) error {
	stored, err := keys.Get(db, keys.Progress.Of(app))
	r := wire.NewReader(stored)
	l.last, l.count = r.Uint(), r.Int()
	return err
}

func (l *deadLetters) add(b *pebble.Batch, app uint32, by int) {
	l.count += by
	keys.Set(b, keys.Progress.Of(app), wire.AppendUint(wire.AppendUint(nil, l.last), uint64(l.count)))
}

func (d *Dispatcher) countDead(by int) { d.dead.add(d.open.writes, d.App.ID, by) }

func (d *Dispatcher) bury(l letter) {
	d.dead.last = max(d.dead.last, uint64(d.Home)) + uint64(d.Shards)
	b := wire.AppendUint(wire.AppendString(wire.AppendUint(nil, uint64(l.table)), l.key), uint64(l.subscription))
	b = wire.AppendString(wire.AppendUint(wire.AppendUint(b, uint64(l.attempts)), uint64(d.now)), l.cause)
	keys.Set(d.open.writes, deadKey(d.App.ID, d.dead.last), append(b, l.message...))
	d.countDead(1)
}

// buryUnrouted sets aside an event that has no grain. Its report has the zero key.
func (d *Dispatcher) buryUnrouted(s *source, m *wire.Message, cause string) {
	d.scratch = wire.AppendMessage(d.scratch[:0], m)
	d.bury(letter{table: s.table.ID, subscription: s.ID, cause: cause, message: wire.View(d.scratch)})
	name := d.actions[s.action].ErrorTopic
	if name == "" {
		return
	}
	errorTopic, _ := d.App.Topic(name) // the app has been validated
	key := ""
	if errorTopic.KeyType == app.KeyLong {
		key = "0"
	}
	if e := (turn.DeadReport{Table: s.Table, Action: s.Action, Error: cause}).Event(errorTopic, key, m, d.Logger); e != nil {
		r := wire.NewReader(wire.View(wire.AppendEvent(nil, e)))
		d.publish(s.table.group, errorTopic.ID, &r)
	}
}

// WalkDead visits an app's committed dead letters from a number on, until visit returns false.
func WalkDead(db pebble.Reader, app uint32, from uint64, visit func(*DeadLetter) bool) error {
	bounds := keys.Dead.Range(app)
	bounds.LowerBound = deadKey(app, from)
	return keys.Walk(db, bounds, func(key, stored []byte) bool {
		r := wire.NewReader(string(stored))
		l := &DeadLetter{
			Number: binary.BigEndian.Uint64(key[keys.PrefixSize:]), Table: r.Uint32(), Key: r.Text(),
			Subscription: r.Uint32(), Attempts: r.Int(), Time: int64(r.Uint()), Error: r.Text(),
		}
		wire.NextMessage(r.Rest(), &l.Message)
		return visit(l)
	})
}

// DropDeadOf stages the removal of the dead letters of these tables, actions and subscriptions. The app must be paused.
func DropDeadOf(b *pebble.Batch, db pebble.Reader, app uint32, ids []uint32) error {
	var dead deadLetters
	if err := dead.load(db, app); err != nil || dead.count == 0 {
		return err
	}
	var from uint64 // of a run of letters that go: there may be millions, and the batch is one command
	endRun := func(to uint64) {
		if from != 0 {
			keys.DeleteRange(b, deadKey(app, from), deadKey(app, to))
		}
		from = 0
	}
	dropped := 0
	err := WalkDead(db, app, 0, func(l *DeadLetter) bool {
		if slices.Contains(ids, l.Table) || slices.Contains(ids, l.Message.Action) || slices.Contains(ids, l.Subscription) {
			from, dropped = cmp.Or(from, l.Number), dropped+1
		} else {
			endRun(l.Number)
		}
		return true
	})
	endRun(dead.last + 1)
	dead.add(b, app, -dropped)
	return err
}

// ResolveDead retries or drops the dead letters with these numbers, or all if there are none, and returns
// how many it took. A retried message joins the end of its grain's mailbox.
func (d *Dispatcher) ResolveDead(ctx context.Context, numbers []uint64, retry bool) (int, error) {
	d.dead.changing.Lock()
	defer d.dead.changing.Unlock()
	if len(numbers) > 0 {
		letters, err := d.findDead(numbers)
		if err != nil {
			return 0, err
		}
		return d.resolve(letters, retry)
	}
	// Retried letters may die again, under new numbers that this call must leave alone.
	last, err := ask(ctx, d, func(reply func(uint64, error)) { reply(d.dead.last, nil) })
	for total, from := 0, uint64(0); ; {
		var letters []*DeadLetter
		size := 0
		if err == nil {
			err = WalkDead(d.db, d.App.ID, from, func(l *DeadLetter) bool {
				if l.Number <= last {
					letters, from = append(letters, l), l.Number+1
				}
				size += 128 + len(l.Message.Headers) + value.Size(l.Message.Payload)
				return l.Number < last && size < epochBytes/8
			})
		}
		if err != nil || len(letters) == 0 {
			return total, err
		}
		var n int
		if n, err = d.resolve(letters, retry); err == nil {
			err = ctx.Err()
		}
		total += n
	}
}

func (d *Dispatcher) findDead(numbers []uint64) (letters []*DeadLetter, _ error) {
	for i, number := range slices.Compact(slices.Sorted(slices.Values(numbers))) {
		err := WalkDead(d.db, d.App.ID, number, func(l *DeadLetter) bool {
			if l.Number == number {
				letters = append(letters, l)
			}
			return false
		})
		if err != nil {
			return nil, err
		}
		if len(letters) == i {
			return nil, fault.NotFound.Errorf("app %s has no dead letter %d", d.App.Name, number)
		}
	}
	return letters, nil
}

func (d *Dispatcher) resolve(letters []*DeadLetter, retry bool) (int, error) {
	return ask(context.Background(), d, func(reply func(int, error)) {
		taken := 0
		for _, l := range letters {
			if !retry || d.requeue(l) {
				keys.Delete(d.open.writes, deadKey(d.App.ID, l.Number))
				taken++
			}
		}
		d.countDead(-taken)
		d.afterCommit(func() { reply(taken, nil) })
	})
}

// requeue reports false if the letter's table or subscription is no longer in the app.
func (d *Dispatcher) requeue(l *DeadLetter) bool {
	if l.Subscription != 0 {
		i := slices.IndexFunc(d.sources, func(s *source) bool { return s.ID == l.Subscription })
		if i >= 0 {
			l.Message.Action = d.sources[i].action // the subscription may have moved
			if key, ok := d.route(d.sources[i], &l.Message); ok {
				d.enqueueNew(d.sources[i].table, key, &l.Message)
			}
		}
		return i >= 0
	}
	t := d.tables[l.Table]
	if t != nil {
		d.enqueueNew(t, l.Key, &l.Message)
	}
	return t != nil
}
