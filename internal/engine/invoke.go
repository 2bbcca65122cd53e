package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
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

// Write is a client's change to a grain. With SetValue or SetEntry, an absent Value removes it.
type Write struct {
	Key         string
	Op          wire.WriteOp
	Map, MapKey string
	Value       value.Value
}

// Write makes each change in a turn of its grain, in order, and returns once all have committed. If any is
// invalid none is made. A repeat under the same id, if that is not empty, changes nothing.
func (e *Engine) Write(ctx context.Context, appName, table, id string, writes []Write) error {
	if err := checkID(id); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	size := requestBytes
	for _, w := range writes {
		size += writeBytes + len(w.Key) + len(w.Map) + len(w.MapKey) + value.Size(w.Value)
	}
	size = min(size, 2*limit.Batch) // any batch must fit some time
	if err := e.Hold(appName, 0, size); err != nil {
		return err
	}
	defer e.Release(appName, size)
	id = e.ids.or(id)
	_, err := withApp(ctx, e, appName, func(a *app.App) (value.Value, error) {
		spec, err := a.Table(table)
		if err := cmp.Or(err, refuseQueryTable(a, table)); err != nil || len(writes) == 0 {
			return value.Value{}, err
		}
		parts, hash, err := writeParts(spec, writes)
		if err != nil {
			return value.Value{}, fault.Invalid.Errorf("%w; nothing was written", err)
		}
		byShard := make([][]grain.Part, e.shards())
		for _, part := range parts {
			shard := e.home(a, part.Key).Shard
			byShard[shard] = append(byShard[shard], part)
		}
		// submit reports, for each shard, whether it took its part.
		submit := func(mustRepeat bool) ([]bool, error) {
			return everyShard(ctx, e, a, func(ctx context.Context, to target) (bool, error) {
				if byShard[to.Shard] == nil {
					return false, nil
				}
				_, err := outcome(e.ops.submit(ctx, to, &grain.Request{
					ID: id, Receipt: receipt.Scope(receipt.ForWrite, spec.ID, id, ""), Hash: hash, Table: spec.ID, Parts: byShard[to.Shard],
					MustRepeat: mustRepeat,
				}))
				if fault.ClassOf(err) == fault.Full {
					return false, nil
				}
				return true, err
			})
		}
		if refusal := e.noRoom(); refusal != nil && slices.ContainsFunc(writes, func(w Write) bool { return w.Value.Exists() }) {
			if begun, err := submit(true); err != nil || !slices.Contains(begun, true) {
				return value.Value{}, cmp.Or(err, refusal)
			}
		}
		if err = e.claim(ctx, a, spec.ID, id, func() uint64 { return hash }); err == nil {
			_, err = submit(false)
		}
		return value.Value{}, err
	})
	return err
}

func (l *leader) submit(ctx context.Context, to target, r *grain.Request) (grain.Reply, error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (grain.Reply, error) { return d.Submit(ctx, r) })
}

func writeParts(spec *app.Table, writes []Write) (parts []grain.Part, hash uint64, _ error) {
	var body []byte
	parts = make([]grain.Part, len(writes))
	for i, w := range writes {
		key, err := spec.KeyType.Canonical(w.Key)
		err = cmp.Or(err, checkValue("the value", w.Value),
			limit.Check("the name of the map", len(w.Map), limit.Name), limit.Check("the map key", len(w.MapKey), limit.MapKey))
		if err != nil {
			return nil, 0, fmt.Errorf("write %d: %w", i+1, err)
		}
		ref := wire.WriteRef(w.Op, w.Map, w.MapKey)
		parts[i] = grain.Part{Key: key, Message: wire.Message{Kind: wire.KindWrite, Ref: ref, Payload: w.Value}}
		body = wire.AppendValue(wire.AppendString(wire.AppendString(body, key), ref), w.Value)
	}
	return parts, xxhash.Sum64(body), limit.Check("the batch", len(body), limit.Batch)
}
