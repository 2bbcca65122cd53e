package app

import (
	"cmp"
	"fmt"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Admit checks that the topic can hold e, and makes its key canonical. Every append and publish passes here.
func (t *Topic) Admit(e *wire.Event) error {
	if err := t.AdmitRow(e); err != nil || t.Schema == nil {
		return err
	}
	if err := t.Schema.Check(e.Payload); err != nil || t.TimeField == "" {
		return err
	}
	if _, err := schema.Time(t.timeCell(e.Payload)); err != nil {
		return fmt.Errorf("field %q: %w", t.TimeField, err)
	}
	return nil
}

// AdmitRow is Admit for a query's row, whose types were checked with the app. One with a bad time becomes a
// dead letter downstream: refusing it here would block the window that made it, for good.
func (t *Topic) AdmitRow(e *wire.Event) (err error) {
	if e.Key, err = t.KeyType.Canonical(e.Key); err != nil {
		return err
	}
	return cmp.Or(
		limit.Check("the payload", value.Size(e.Payload)-1, limit.Value),
		limit.Check("the set of headers", len(e.Headers), limit.Headers),
		limit.Check("the idempotency key", len(e.ID), limit.ID),
	)
}

func (t *Topic) timeCell(payload value.Value) value.Value {
	cell := value.Field(payload, t.TimeField)
	if cell.Kind() == value.KindFloat { // a long written as 1.7e12
		return value.Int(int64(cell.Float()))
	}
	return cell
}

// Placer returns the key whose shard takes an event with this key.
func (t *Topic) Placer(key string) string {
	if t.OneLog {
		return t.Name
	}
	return key
}
