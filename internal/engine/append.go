package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Appended says what an append stored.
type Appended struct {
	Accepted int
	Repeated int // left out, because their own idempotency keys had been seen
}

// BadEvent is an event that a topic cannot hold.
type BadEvent struct {
	Index  int // in the request, from 0
	Reason string
}

// BadEvents is the error of an append that was refused for some of its events. It is fault.Invalid, or
// fault.Conflict if their ids are to blame.
type BadEvents struct{ Events []BadEvent }

func (b *BadEvents) Error() string {
	text := fmt.Sprintf("event %d: %s", b.Events[0].Index+1, b.Events[0].Reason)
	if more := len(b.Events) - 1; more > 0 {
		text += fmt.Sprintf(" (and %d more)", more)
	}
	return text + "; nothing was stored"
}

// Append stores packed events, all or none, and returns once they are on disk. A repeat under the same
// id, if that is not empty, stores nothing and gives the first answer.
//
// Each shard stores its part atomically, under the id. If the outcome is unknown some parts may be there,
// and the repeat brings the others.
func (e *Engine) Append(ctx context.Context, appName, topicName, id string, packed []byte) (Appended, error) {
	if err := cmp.Or(limit.Check("the batch", len(packed), limit.Batch), checkID(id)); err != nil {
		return Appended{}, fault.Invalid.Errorf("%w", err)
	}
	packed = stamp(packed, wire.TraceOf(ctx))
	size := requestBytes + len(packed)
	if err := e.Hold(appName, 0, size); err != nil {
		return Appended{}, err
	}
	defer e.Release(appName, size)
	if e.config.Peer != nil || e.shards() > 1 { // this node may have to repeat it
		id = e.ids.or(id)
	}
	return withApp(ctx, e, appName, func(a *app.App) (Appended, error) {
		spec, err := a.Topic(topicName)
		if err != nil {
			return Appended{}, err
		}
		b := &batch{engine: e, app: a, parts: make([]ledger.Append, e.shards()), indexes: make([][]int32, e.shards())}
		if err := b.split(spec, wire.View(packed), id); err != nil {
			return Appended{}, err
		}
		if b.bad != nil { // an earlier version of the app may have taken this very request
			tried, err := b.send(ctx, true)
			if err == nil && tried.Repeats || fault.ClassOf(err) == fault.Unavailable {
				return tried.Appended, err
			}
			return Appended{}, &fault.Error{Class: fault.Invalid, Err: &BadEvents{b.bad}}
		}
		if refusal := e.noRoom(); refusal != nil {
			if tried, err := b.send(ctx, true); err != nil || !tried.Begun {
				return Appended{}, cmp.Or(err, refusal)
			}
		}
		if len(b.parts) > 1 && slices.ContainsFunc(b.parts, func(p ledger.Append) bool { return p.HasIDs }) {
			if _, err := b.send(ctx, true); err != nil { // so that no shard stores its part of a batch that conflicts
				return Appended{}, err
			}
		}
		if err := e.claim(ctx, a, spec.ID, id, func() uint64 { return b.hash(wire.View(packed)) }); err != nil {
			return Appended{}, err
		}
		stored, err := b.send(ctx, false)
		return stored.Appended, err
	})
}

func checkID(id string) error { return limit.Check("the idempotency key", len(id), limit.ID) }

// claim records a user's id in one place, for a request that may span shards. They alone would not notice
// another body under that id, if it went to other shards.
func (e *Engine) claim(ctx context.Context, a *app.App, owner uint32, id string, hash func() uint64) error {
	if e.shards() == 1 || strings.HasPrefix(id, wire.DrawnID) {
		return nil
	}
	_, err := e.ops.append(ctx, e.home(a, id), appendPart{Append: ledger.Append{Log: topic.Log(owner), ID: id, Hash: hash()}})
	return err
}

// batch is an append, split by shard.
type batch struct {
	engine  *Engine
	app     *app.App
	parts   []ledger.Append
	indexes [][]int32 // in the request, of each part's events; unless there is only one part
	bad     []BadEvent
	traced  bool
}

// split checks each event, and gives the parts the events as they are to be stored.
func (b *batch) split(spec *app.Topic, packed, id string) error {
	var e wire.Event
	shards := uint32(len(b.parts))
	copies := make([][]byte, shards) // a lone part needs one only once an event has had to change
	for index, r := 0, wire.NewReader(packed); r.More(); index++ {
		start := len(packed) - len(r.Rest())
		err := r.CheckedEvent(&e)
		if r.Err() != nil {
			return fault.Invalid.Errorf("event %d: %w", index+1, err)
		}
		key, payload := e.Key, e.Payload
		b.traced = b.traced || e.Headers != "" && e.Headers.Trace().Parent != ""
		if err == nil {
			err = spec.Admit(&e)
		}
		if err != nil {
			b.bad = append(b.bad, BadEvent{index, err.Error()})
		}
		to, changed := keyhash.Shard(spec.Placer(e.Key), shards), e.Key != key || e.Payload != payload || e.HasAt
		part := &b.parts[to]
		part.Events.Count, part.HasIDs = part.Events.Count+1, part.HasIDs || e.ID != ""
		switch {
		case copies[to] != nil:
		case shards > 1:
			copies[to] = make([]byte, 0, len(packed)/int(shards)*9/8+64)
		case changed:
			copies[to] = append(make([]byte, 0, len(packed)), packed[:start]...)
		default:
			continue
		}
		if e.HasAt = false; changed { // only the log gives that time
			copies[to] = wire.AppendEvent(copies[to], &e)
		} else {
			copies[to] = append(copies[to], packed[start:len(packed)-len(r.Rest())]...)
		}
		if shards > 1 {
			b.indexes[to] = append(b.indexes[to], int32(index))
		}
	}
	for i := range b.parts {
		part := &b.parts[i]
		part.Log, part.ID, part.Events.Events = topic.Log(spec.ID), id, wire.View(copies[i])
		hashed := packed
		if shards > 1 {
			part.ID, hashed = wire.DrawnID+id, part.Events.Events // apart from the claim's
		} else if copies[i] == nil {
			part.Events.Events = packed
		}
		if id != "" {
			part.Hash = b.hash(hashed)
		}
	}
	return nil
}

type appendPart struct {
	ledger.Append
	Try bool // store nothing
}

type appendedPart struct {
	Appended
	Repeats   bool       // the part had been stored before
	Begun     bool       // some part had
	Conflicts []BadEvent // events whose own ids came before with another body
}

func (b *batch) send(ctx context.Context, try bool) (total appendedPart, _ error) {
	answers, err := everyShard(ctx, b.engine, b.app, func(ctx context.Context, to target) (appendedPart, error) {
		if b.parts[to.Shard].Events.Count == 0 {
			return appendedPart{Repeats: true}, nil
		}
		return b.engine.ops.append(ctx, to, appendPart{b.parts[to.Shard], try})
	})
	if err != nil {
		return total, err
	}
	total.Repeats = true
	for shard, answer := range answers {
		total.Accepted, total.Repeated, total.Repeats = total.Accepted+answer.Accepted, total.Repeated+answer.Repeated, total.Repeats && answer.Repeats
		total.Begun = total.Begun || answer.Repeats && b.parts[shard].Events.Count > 0
		for _, conflict := range answer.Conflicts {
			if len(answers) > 1 {
				conflict.Index = int(b.indexes[shard][conflict.Index])
			}
			total.Conflicts = append(total.Conflicts, conflict)
		}
	}
	if total.Conflicts != nil {
		slices.SortFunc(total.Conflicts, func(a, b BadEvent) int { return cmp.Compare(a.Index, b.Index) })
		return appendedPart{}, &fault.Error{Class: fault.Conflict, Err: &BadEvents{total.Conflicts}}
	}
	return total, nil
}

func (l *leader) append(ctx context.Context, to target, q appendPart) (answer appendedPart, err error) {
	var res *ledger.Result
	if q.App, q.Version = to.App, to.Version; !q.Try {
		defer l.engine.metersOf(to.App).appends.Since(time.Now())
		res, err = l.commit(ctx, q.Command(l.engine.now()))
	} else if err = l.confirm(ctx); err == nil {
		if res, answer.Repeats, err = q.Append.Try(l.DB(), l.engine.now()); err == nil {
			err = res.Err
		}
	}
	if res == nil {
		return answer, err
	}
	answer.Appended = Appended{Accepted: res.Accepted, Repeated: res.Repeated}
	for index, conflict := range res.Conflicts {
		answer.Conflicts, err = append(answer.Conflicts, BadEvent{index, conflict.Error()}), nil
	}
	return answer, err
}
