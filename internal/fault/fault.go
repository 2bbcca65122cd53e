// Package fault classifies the errors that callers see, so that gRPC, HTTP and the SDK agree on them.
package fault

import (
	"errors"
	"fmt"
)

// Class says what a caller can do about an error.
type Class uint8

// The classes. An error that has none is Internal.
const (
	Internal    Class = iota
	Invalid           // the request is wrong, and nothing was stored
	NotFound          // no such app, topic, table, action or grain
	Denied            // the caller may not do this
	Conflict          // an idempotency key came back with another body
	Refused           // the server's state forbids it, as with an unsafe deploy
	Rejected          // the handler rejected the call
	Failed            // the handler failed, and left no trace
	Unavailable       // the outcome is unknown: ask again under the same id
	Full              // a disk is nearly full, and nothing was stored
)

// These never reach a client: the node that took its request asks again.
var (
	// ErrMoved means that the shard's leader is another, or cannot be reached. The outcome is unknown.
	ErrMoved = Unavailable.Errorf("the shard has no leader that can be reached")
	// ErrStale means that the request was made for a version of its app that is not running.
	ErrStale = Unavailable.Errorf("the app is switching to another version")
)

// Error is an error with a class.
type Error struct {
	Class Class
	Err   error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf formats an error of this class.
func (c Class) Errorf(format string, args ...any) error {
	return &Error{Class: c, Err: fmt.Errorf(format, args...)}
}

// ClassOf returns the class of the outermost classified error in err's chain.
func ClassOf(err error) Class {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Class
	}
	return Internal
}
