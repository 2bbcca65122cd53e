package app

import (
	"cmp"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Admit checks that the topic can hold e, and makes its key canonical. Every append and publish passes here.
func (t *Topic) Admit(e *wire.Event) (err error) {
	if e.Key, err = t.KeyType.Canonical(e.Key); err != nil {
		return err
	}
	return cmp.Or(
		limit.Check("the payload", value.Size(e.Payload)-1, limit.Value),
		limit.Check("the set of headers", len(e.Headers), limit.Headers),
		limit.Check("the idempotency key", len(e.ID), limit.ID),
	)
}
