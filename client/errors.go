package client

import (
	"errors"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
)

// Test for these with errors.Is.
var (
	// ErrInvalid means that the request is wrong, and that nothing of it was stored.
	ErrInvalid = api.Sentinel(fault.Invalid)
	// ErrNotFound means that there is no such app, topic, table, action or grain.
	ErrNotFound = api.Sentinel(fault.NotFound)
	// ErrDenied means that a token, a right or a certificate is missing or wrong, or that the action is internal.
	ErrDenied = api.Sentinel(fault.Denied)
	// ErrConflict means that an idempotency key was used before with another body.
	ErrConflict = api.Sentinel(fault.Conflict)
	// ErrRefused means that the server's state forbids the request, as with an unsafe deploy.
	ErrRefused = api.Sentinel(fault.Refused)
	// ErrRejected means that the handler rejected the call.
	ErrRejected = api.Sentinel(fault.Rejected)
	// ErrFailed means that the handler failed and left no trace. The call is not retried.
	ErrFailed = api.Sentinel(fault.Failed)
	// ErrUnavailable means that the retries ended with the server still away. The outcome is unknown, as
	// it is whenever a call's context ends.
	ErrUnavailable = api.Sentinel(fault.Unavailable)
	// ErrFull means that a server's disk is nearly full, and that nothing of the request was stored.
	ErrFull = api.Sentinel(fault.Full)
	// ErrClosed means that the client has been closed.
	ErrClosed = errors.New("the client is closed")
	// ErrBlocked is wrapped by the error of [Client.Wait] if blocked grains remain.
	ErrBlocked = errors.New("blocked grains remain")
	// ErrDeadLetters is wrapped by the error of [Client.Wait] if dead letters remain.
	ErrDeadLetters = errors.New("dead letters remain")
)

// Error is an error that the server gave. It wraps the variable of its kind, such as [ErrInvalid].
//
//	Message string
//	Events  []BadEvent // those for which an append was refused
type Error = api.Error

// BadEvent says why an event was refused:
//
//	Index  int // its place among the events of its call, from 0
//	Reason string
type BadEvent = api.BadEvent

// EventError says that an event given to [Topic.AppendAsync] was refused. The others were not held up.
type EventError struct {
	Event Event
	Err   error
}

func (e *EventError) Error() string {
	return "event with key " + Text(e.Event.Key).String() + ": " + e.Err.Error()
}
func (e *EventError) Unwrap() error { return e.Err }
