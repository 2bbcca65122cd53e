package handler

import (
	"context"
	"log/slog"
	"time"

	"github.com/grainmill/grainmill/internal/turn"
)

// Grain is an action's view of its grain. It is valid until the action returns, and is not safe for use
// by several goroutines at once.
//
// Its methods return no errors. A misuse, such as a send to an unknown table or a value past the limits,
// fails the turn with an error that names it.
type Grain turn.Turn

func (g *Grain) turn() *turn.Turn { return (*turn.Turn)(g) }

// Key returns the grain's key. A long key is in decimal.
func (g *Grain) Key() string { return g.turn().Key() }

// Value returns the grain's value, which is absent until it is set.
func (g *Grain) Value() Value { return g.turn().Value() }

// SetValue replaces the grain's value.
func (g *Grain) SetValue(v Value) { g.turn().SetValue(v) }

// Delete removes the grain's value, maps, lists and timers. Replies that it owes or awaits still arrive.
func (g *Grain) Delete() { g.turn().Delete() }

// Lookup returns the committed value of another grain, such as reference data. The read is not part of
// the turn's transaction, and does not wait for that grain's turns.
func (g *Grain) Lookup(table, key string) Value { return g.turn().Lookup(table, key) }

// Now returns the server's clock, which is virtual in the test kit. For the time at which an event was
// logged, which a backlog does not change, use the message's Time.
func (g *Grain) Now() time.Time { return g.turn().Now() }

// Context ends at the handler's timeout, or when the turn does.
func (g *Grain) Context() context.Context { return g.turn().Context() }

// Logger returns a logger that names the app, table, key and action. Logging is not undone with a turn.
func (g *Grain) Logger() *slog.Logger { return g.turn().Logger() }

// Config returns the config of the action's handler in app.yaml, with secrets filled in.
func (g *Grain) Config() Value { return g.turn().Config() }

// Count adds n to a counter of the app, if the turn commits.
func (g *Grain) Count(name string, n float64) { g.turn().Count(name, n) }

// Gauge sets a gauge of the app, if the turn commits.
func (g *Grain) Gauge(name string, n float64) { g.turn().Gauge(name, n) }
