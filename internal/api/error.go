package api

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/fault"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// classes is indexed by fault.Class, whose numbers are also those of pb.Error_Class.
var classes = [...]struct {
	code     codes.Code
	sentinel error
}{
	fault.Internal:    {codes.Internal, fault.Internal.Errorf("internal error")},
	fault.Invalid:     {codes.InvalidArgument, fault.Invalid.Errorf("invalid request")},
	fault.NotFound:    {codes.NotFound, fault.NotFound.Errorf("not found")},
	fault.Denied:      {codes.PermissionDenied, fault.Denied.Errorf("denied")},
	fault.Conflict:    {codes.AlreadyExists, fault.Conflict.Errorf("idempotency key reused")},
	fault.Refused:     {codes.FailedPrecondition, fault.Refused.Errorf("refused")},
	fault.Rejected:    {codes.Aborted, fault.Rejected.Errorf("rejected by the handler")},
	fault.Failed:      {codes.Unknown, fault.Failed.Errorf("the handler failed")},
	fault.Unavailable: {codes.Unavailable, fault.Unavailable.Errorf("unavailable")},
	fault.Full:        {codes.ResourceExhausted, fault.Full.Errorf("the disk is nearly full")},
}

// Sentinel returns the error that every Error of this class wraps.
func Sentinel(class fault.Class) error { return classes[class].sentinel }

// Error is an error as it crosses the API.
type Error struct {
	Message string
	Events  []BadEvent // the events for which an append was refused
	kind    error      // a sentinel
}

// BadEvent says why an event was refused.
type BadEvent struct {
	Index  int    `json:"index"` // its place in the call, from 0
	Reason string `json:"reason"`
}

// NewError makes an Error.
func NewError(class fault.Class, message string, events ...BadEvent) *Error {
	return &Error{Message: message, Events: events, kind: Sentinel(class)}
}

func (e *Error) Error() string { return e.Message }

// Unwrap returns the sentinel of e's class.
func (e *Error) Unwrap() error { return e.kind }

// EncodeError returns err as protobuf.
func EncodeError(err error) *pb.Error {
	out := &pb.Error{Class: pb.Error_Class(fault.ClassOf(err)), Message: Text(err.Error())}
	if e, ok := errors.AsType[*Error](err); ok {
		out.BadEvents = Each(e.Events, func(bad BadEvent) *pb.Error_BadEvent {
			return &pb.Error_BadEvent{Index: uint32(bad.Index), Reason: Text(bad.Reason)}
		})
	}
	return out
}

// DecodeError undoes EncodeError.
func DecodeError(e *pb.Error) *Error {
	class := fault.Internal
	if e.Class >= 0 && int(e.Class) < len(classes) {
		class = fault.Class(e.Class)
	}
	return NewError(class, e.Message, Each(e.BadEvents, func(bad *pb.Error_BadEvent) BadEvent {
		return BadEvent{Index: int(bad.Index), Reason: bad.Reason}
	})...)
}

// ErrUnauthenticated is wrapped by the Denied errors that say that the token is missing or unknown.
var ErrUnauthenticated = fmt.Errorf("%w: not authenticated", Sentinel(fault.Denied))

// Unauthenticated makes such an error.
func Unauthenticated(message string) error { return &Error{Message: message, kind: ErrUnauthenticated} }

// ToStatus returns err as a gRPC error that has a pb.Error as its detail.
func ToStatus(err error) error {
	if _, ok := status.FromError(err); ok {
		return err // nil, or from gRPC itself
	}
	class := fault.ClassOf(err)
	if class == fault.Internal && (errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)) {
		return status.FromContextError(err).Err()
	}
	code := classes[class].code
	if errors.Is(err, ErrUnauthenticated) {
		code = codes.Unauthenticated
	}
	detail := EncodeError(err)
	detailed, err := status.New(code, detail.Message).WithDetails(detail)
	if err != nil {
		return err
	}
	return detailed.Err()
}

// FromStatus undoes ToStatus, and gives a class to the errors of gRPC itself.
func FromStatus(err error) error {
	s, ok := status.FromError(err)
	if !ok || err == nil {
		return err
	}
	if s.Code() == codes.Unauthenticated {
		return Unauthenticated(s.Message())
	}
	for _, detail := range s.Details() {
		if e, ok := detail.(*pb.Error); ok {
			return DecodeError(e)
		}
	}
	switch s.Code() {
	case codes.Canceled:
		return context.Canceled
	case codes.DeadlineExceeded:
		return context.DeadlineExceeded
	case codes.Unavailable:
		return NewError(fault.Unavailable, s.Message())
	case codes.ResourceExhausted: // the message is too large
		return NewError(fault.Invalid, s.Message())
	}
	return NewError(fault.Internal, s.Message())
}

// RefusedByTLS reports whether a connection failed for a certificate, which no retry cures. gRPC keeps only
// the text of such an error.
func RefusedByTLS(err error) bool {
	text := err.Error()
	return strings.HasPrefix(text, "connection error: ") && strings.Contains(text, "tls: ")
}
