// Package receipt remembers, for a day, what came of each request that had an id.
//
// Receipts are filed under the day on which they were written. A lookup reads two days, and forgetting
// is one range delete a day, with no index of ages to keep.
package receipt

import (
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const dayMillis = 24 * 60 * 60 * 1000

// Receipt is the outcome of a request.
type Receipt struct {
	Hash    uint64 // of the request's body
	Outcome wire.Outcome
	Value   value.Value
}

// Use says what an id was given for. Ids of different uses never meet.
type Use byte

// The uses.
const (
	ForAppend Use = 'a'
	ForCall   Use = 'c'
	ForEvent  Use = 'e'
	ForWrite  Use = 'w'
)

// Scope names a request to a topic or a table. Within is what else the id is scoped to.
func Scope(use Use, owner uint32, id, within string) string {
	b := wire.AppendUint(append(make([]byte, 0, 8+len(id)+len(within)), byte(use)), uint64(owner))
	return wire.View(append(wire.AppendString(b, id), within...))
}

// Conflict is the error for an id that comes back with another body.
func Conflict(id string) error {
	return fault.Conflict.Errorf("idempotency key %q was used for a different request in the last 24 hours", id)
}

func day(now int64) uint32 { return uint32(now / dayMillis) }

// Find returns a receipt that is less than a day old.
func Find(db pebble.Reader, now int64, scope string) (_ Receipt, found bool, _ error) {
	for back := range min(2, day(now)+1) {
		stored, err := keys.Get(db, append(keys.Receipts.Of(day(now)-back), scope...))
		if err != nil {
			return Receipt{}, false, err
		}
		if r := wire.NewReader(stored); stored != "" && now-int64(r.Uint()) <= dayMillis {
			return Receipt{Hash: r.Fixed(), Outcome: wire.Outcome(r.Byte()), Value: value.Load(r.Rest())}, true, nil
		}
	}
	return Receipt{}, false, nil
}

// Put stages a receipt.
func Put(b *pebble.Batch, now int64, scope string, r Receipt) {
	stored := wire.AppendFixed(wire.AppendUint(make([]byte, 0, 32), uint64(now)), r.Hash)
	keys.Set(b, append(keys.Receipts.Of(day(now)), scope...), value.Append(append(stored, byte(r.Outcome)), r.Value))
}

// Expire stages the removal of the days that no lookup reads once the clock has moved on to now.
func Expire(b *pebble.Batch, before, now int64) {
	if day(now) > day(before) && day(now) > 1 && before > 0 {
		keys.DeleteRange(b, keys.Receipts.Of(0), keys.Receipts.Of(day(now)-1))
	}
}
