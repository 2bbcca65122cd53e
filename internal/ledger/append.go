package ledger

import (
	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// repeats reports whether the append's id has been seen, and if so gives res the first outcome, or a
// conflict. Only an append that was stored leaves a receipt, so a refused one may come again under its id.
func (a *Append) repeats(db pebble.Reader, now int64, res *Result) (bool, error) {
	if a.ID == "" {
		return false, nil
	}
	first, found, err := receipt.Find(db, now, a.scope())
	switch {
	case !found:
	case first.Hash != a.Hash:
		res.Err = receipt.Conflict(a.ID)
	default:
		res.Accepted = int(first.Value.Int())
		res.Repeated = a.Events.Count - res.Accepted
	}
	return found, err
}

func (a *Append) scope() string { return receipt.Scope(receipt.ForAppend, uint32(a.Log), a.ID, "") }

// Try stores nothing, and finds out if the append has been stored, or would conflict.
func (a *Append) Try(db pebble.Reader, now int64) (res *Result, repeats bool, err error) {
	res = &Result{clock: now}
	repeats, err = a.repeats(db, now, res)
	if !repeats && err == nil && a.HasIDs {
		_, err = a.dropRepeats(db, new(pebble.Batch), res)
	}
	return res, repeats, err
}

func (l *Ledger) applyAppend(a *Append, b *pebble.Batch, res *Result) error {
	if repeats, err := a.repeats(l.db, res.clock, res); repeats || err != nil || !l.admits(a.App, a.Version, res) {
		return err
	}
	events := a.Events
	if a.HasIDs {
		var err error
		if events, err = a.dropRepeats(l.db, b, res); err != nil || res.Err != nil {
			return err
		}
	}
	res.Accepted, res.Repeated = events.Count, a.Events.Count-events.Count
	if events.Count > 0 {
		l.appendEvents(b, res, a.Log, events)
	}
	if a.ID != "" {
		receipt.Put(b, res.clock, a.scope(), receipt.Receipt{Hash: a.Hash, Value: value.Int(int64(res.Accepted))})
	}
	return nil
}

// dropRepeats returns the events whose own ids are new, and stages their receipts unless one conflicts.
func (a *Append) dropRepeats(db pebble.Reader, b *pebble.Batch, res *Result) (fresh topic.Batch, _ error) {
	var (
		kept, body []byte
		scopes     []string // in the order of the log, so that replicas write equal batches
		hashes     = map[string]uint64{}
		e          wire.Event
	)
	res.Conflicts = map[int]error{}
	for i, r := 0, wire.NewReader(a.Events.Events); r.More(); i++ {
		before := r.Rest()
		r.Event(&e)
		if e.ID != "" {
			body = value.Append(wire.AppendString(body[:0], e.Key), e.Payload) // headers may differ on a retry
			scope, hash := receipt.Scope(receipt.ForEvent, uint32(a.Log), e.ID, ""), xxhash.Sum64(body)
			firstHash, seen := hashes[scope]
			if !seen {
				first, found, err := receipt.Find(db, res.clock, scope)
				if err != nil {
					return fresh, err
				}
				firstHash, seen = first.Hash, found
			}
			if seen && firstHash != hash {
				res.Err = receipt.Conflict(e.ID)
				res.Conflicts[i] = res.Err
			}
			if seen {
				continue
			}
			hashes[scope], scopes = hash, append(scopes, scope)
		}
		kept = append(kept, before[:len(before)-len(r.Rest())]...)
		fresh.Count++
	}
	if res.Err != nil {
		return fresh, nil
	}
	for _, scope := range scopes {
		receipt.Put(b, res.clock, scope, receipt.Receipt{Hash: hashes[scope]})
	}
	fresh.Events = wire.View(kept)
	return fresh, nil
}
