package engine

import (
	"context"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/topic"
)

// Preload logs checked events under times of their own, which lets one commit stand for many moments of a virtual
// clock. The node must have one shard. No time may be before the clock, which must reach the last of them before
// the next Append.
func (e *Engine) Preload(ctx context.Context, a *app.App, log topic.Log, events topic.Batch) error {
	events.KeepsTime = true
	_, err := e.ops.append(ctx, target{0, a.ID, a.Version}, appendPart{Append: ledger.Append{Log: log, Events: events}})
	return err
}
