package handler

import (
	"cmp"
	"errors"
	"time"

	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// DefaultCallTimeout is the timeout of a call that gives none.
const DefaultCallTimeout = time.Minute

// ErrTimeout is a message's Err when its call got no reply in time. The call may still take effect.
var ErrTimeout = turn.ErrTimeout

// CallOptions say how a call's outcome comes back.
type CallOptions struct {
	// ReplyAction is the action of the calling table that gets the outcome. It is required.
	ReplyAction string
	// Cookie comes back as the Cookie of that action's message.
	Cookie Value
	// Timeout is DefaultCallTimeout if zero.
	Timeout time.Duration
}

// Call sends a message, and does not wait. Exactly one message comes back to the reply action: with the
// reply as its Payload, or with the rejection or [ErrTimeout] as its Err.
func (g *Grain) Call(table, key, action string, v Value, o CallOptions) {
	if o.ReplyAction == "" {
		turn.Misuse(errors.New("a call needs a ReplyAction; use Send if no reply is wanted"))
	}
	deadline := g.due(g.Now().Add(cmp.Or(o.Timeout, DefaultCallTimeout)))
	g.turn().Call(table, key, action, v, o.ReplyAction, o.Cookie, deadline)
}

// DeferReply keeps the caller waiting when this turn ends. The token that it returns can be stored or
// sent, for ReplyTo or RejectTo in any later turn of the app. It is empty if the message has no caller.
func (g *Grain) DeferReply() (token string) { return g.turn().DeferReply() }

// ReplyTo answers a deferred call. Only the first answer counts, and an empty token does nothing.
func (g *Grain) ReplyTo(token string, v Value) { g.turn().Settle(token, wire.Replied, v) }

// RejectTo is ReplyTo with a rejection.
func (g *Grain) RejectTo(token string, err error) {
	g.turn().Settle(token, wire.Rejected, Text(Reject(err).Error()))
}
