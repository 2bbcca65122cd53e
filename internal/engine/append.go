package engine

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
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
func (e *Engine) Append(ctx context.Context, appName, topicName, id string, packed []byte) (Appended, error) {
	in, err := e.instance(appName)
	if err != nil {
		return Appended{}, err
	}
	if err := cmp.Or(limit.Check("the batch", len(packed), limit.Batch), checkID(id)); err != nil {
		return Appended{}, fault.Invalid.Errorf("%w", err)
	}
	in.appending.RLock()
	defer in.appending.RUnlock()
	spec, err := in.state().app.Topic(topicName)
	if err != nil {
		return Appended{}, err
	}
	a := ledger.Append{Log: topic.Log(spec.ID), ID: id}
	if id != "" {
		a.Hash = xxhash.Sum64(packed)
	}
	res := new(ledger.Result)
	if bad := admit(spec, wire.View(packed), &a); bad != nil {
		// An earlier version of the app may have taken this very request.
		var repeats bool
		err = e.read(func() (err error) { repeats, err = a.Repeats(e.db, e.now(), res); return err })
		if err != nil || !repeats || res.Err != nil {
			return Appended{}, cmp.Or(err, bad)
		}
	} else if a.Events.Count > 0 {
		// The caller's context must not end the wait, or a deploy could overtake this append.
		if res, err = e.propose(context.WithoutCancel(ctx), a.Command(e.now())); err != nil {
			return Appended{}, cmp.Or(conflicts(res), err)
		}
	}
	return Appended{Accepted: res.Accepted, Repeated: res.Repeated}, nil
}

// conflicts names the events whose own ids made an append conflict, so that a client can send the others.
func conflicts(res *ledger.Result) error {
	if res == nil || len(res.Conflicts) == 0 {
		return nil
	}
	bad := &BadEvents{}
	for _, index := range slices.Sorted(maps.Keys(res.Conflicts)) {
		bad.Events = append(bad.Events, BadEvent{index, res.Conflicts[index].Error()})
	}
	return &fault.Error{Class: fault.Conflict, Err: bad}
}

func checkID(id string) error { return limit.Check("the idempotency key", len(id), limit.ID) }

// admit checks each event, and gives a the events as they are to be stored.
func admit(spec *app.Topic, packed string, a *ledger.Append) error {
	var (
		bad       []BadEvent
		rewritten []byte // only once an event has had to change
		e         wire.Event
	)
	for r := wire.NewReader(packed); r.More(); a.Events.Count++ {
		start := len(packed) - len(r.Rest())
		err := r.CheckedEvent(&e)
		if r.Err() != nil {
			return fault.Invalid.Errorf("event %d: %w", a.Events.Count+1, err)
		}
		key, payload := e.Key, e.Payload
		if err == nil {
			err = spec.Admit(&e)
		}
		if err != nil {
			bad = append(bad, BadEvent{a.Events.Count, err.Error()})
			continue
		}
		a.HasIDs = a.HasIDs || e.ID != ""
		if rewritten == nil && (e.Key != key || e.Payload != payload || e.HasAt) {
			rewritten = append(make([]byte, 0, len(packed)), packed[:start]...)
		}
		if rewritten != nil {
			e.HasAt = false // only the log gives that time
			rewritten = wire.AppendEvent(rewritten, &e)
		}
	}
	if bad != nil {
		return &fault.Error{Class: fault.Invalid, Err: &BadEvents{bad}}
	}
	if a.Events.Events = packed; rewritten != nil {
		a.Events.Events = wire.View(rewritten)
	}
	return nil
}
