package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// idSource names the requests that came without an id, so that they can be retried across a deploy or a failover.
type idSource struct {
	prefix string
	count  *atomic.Uint64
}

func newIDSource() idSource {
	return idSource{prefix: wire.DrawnID + rand.Text()[:16], count: new(atomic.Uint64)}
}

func (s idSource) or(id string) string {
	if id != "" {
		return id
	}
	return string(binary.BigEndian.AppendUint64([]byte(s.prefix), s.count.Add(1)))
}

// Call is a client's call of an action.
type Call struct {
	App, Table, Key, Action string
	Payload                 value.Value
	Headers                 wire.Headers
	ID                      string // its idempotency key, if it has one
	Own                     bool   // the server itself makes it, so the action may be internal
}

// Invoke runs an action, and returns its reply once the turn has committed. If ctx ends first, the call
// may still take effect.
func (e *Engine) Invoke(ctx context.Context, c Call) (value.Value, error) {
	err := cmp.Or(checkID(c.ID), checkValue("the payload", c.Payload), limit.Check("the set of headers", len(c.Headers), limit.Headers))
	if err != nil {
		return value.Value{}, fault.Invalid.Errorf("%w", err)
	}
	size := requestBytes + value.Size(c.Payload) + len(c.Headers)
	if err := e.Hold(c.App, 0, size); err != nil {
		return value.Value{}, err
	}
	defer e.Release(c.App, size)
	id := e.ids.or(c.ID)
	c.Headers = c.Headers.Traced(wire.TraceOf(ctx), limit.Headers)
	return withApp(ctx, e, c.App, func(a *app.App) (value.Value, error) {
		action, err := a.Action(c.Table, c.Action)
		if err := cmp.Or(err, refuseQueryTable(a, c.Table)); err != nil {
			return value.Value{}, err
		}
		if action.Internal && !c.Own {
			return value.Value{}, fault.Denied.Errorf("action %s of table %s is internal, and takes no outside calls", c.Action, c.Table)
		}
		spec, key, err := locate(a, c.Table, c.Key)
		if err != nil {
			return value.Value{}, err
		}
		refusal := e.noRoom()
		reply, err := e.ops.submit(ctx, e.home(a, key), &grain.Request{
			ID: id, Receipt: receipt.Scope(receipt.ForCall, action.ID, id, key), Table: spec.ID, MustRepeat: refusal != nil,
			Hash:  xxhash.Sum64(value.Append(make([]byte, 0, 128), c.Payload)),
			Parts: []grain.Part{{Key: key, Message: wire.Message{Action: action.ID, Payload: c.Payload, Headers: c.Headers}}},
		})
		if fault.ClassOf(err) == fault.Full {
			err = refusal
		}
		return outcome(reply, err)
	})
}

func checkValue(what string, v value.Value) error {
	return limit.Check(what, len(value.Raw(v)), limit.Value)
}

// locate returns a table, and the canonical form of a key in it.
func locate(a *app.App, table, key string) (*app.Table, string, error) {
	spec, err := a.Table(table)
	if err != nil {
		return nil, "", err
	}
	if key, err = spec.KeyType.Canonical(key); err != nil {
		return nil, "", fault.Invalid.Errorf("%w", err)
	}
	return spec, key, nil
}

func outcome(reply grain.Reply, err error) (value.Value, error) {
	switch {
	case err != nil:
		return value.Value{}, err
	case reply.Outcome == wire.Replied:
		return reply.Value, nil
	case reply.Outcome == wire.Rejected:
		return value.Value{}, &fault.Error{Class: fault.Rejected, Err: errors.New(reply.Value.Text())}
	}
	return value.Value{}, fault.Failed.Errorf("the handler failed: %s", reply.Value.Text())
}

func (l *leader) submit(ctx context.Context, to target, r *grain.Request) (grain.Reply, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (grain.Reply, error) { return d.Submit(ctx, r) })
}
