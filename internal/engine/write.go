package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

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
