package server

import (
	"context"
	"errors"
	"net/http"
	"strconv"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
)

// failure is the body of an error.
type failure struct {
	Error string `json:"error"`
	Class string `json:"class"`
}

var failures = [...]struct {
	status int
	class  string
}{
	fault.Internal:    {http.StatusInternalServerError, "internal"},
	fault.Invalid:     {http.StatusBadRequest, "invalid"},
	fault.NotFound:    {http.StatusNotFound, "not_found"},
	fault.Denied:      {http.StatusForbidden, "denied"},
	fault.Conflict:    {http.StatusConflict, "conflict"},
	fault.Refused:     {http.StatusConflict, "refused"},
	fault.Rejected:    {http.StatusUnprocessableEntity, "rejected"},
	fault.Failed:      {http.StatusServiceUnavailable, "failed"},
	fault.Unavailable: {http.StatusGatewayTimeout, "unavailable"},
	fault.Full:        {http.StatusInsufficientStorage, "full"},
}

func failureOf(err error) (int, failure) {
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, failure{"the body is over the limit of " + strconv.Itoa(limit.Batch) + " bytes; nothing was stored", "invalid"}
	}
	if fault.ClassOf(err) == fault.Internal && errors.Is(err, context.DeadlineExceeded) {
		err = fault.Unavailable.Errorf("timed out; the request may still take effect, so ask again with the same Idempotency-Key")
	}
	f := failures[fault.ClassOf(err)]
	if errors.Is(err, api.ErrUnauthenticated) {
		f.status = http.StatusUnauthorized
	}
	return f.status, failure{err.Error(), f.class}
}

func writeError(w http.ResponseWriter, err error) {
	status, body := failureOf(err)
	if status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	}
	writeJSON(w, status, body)
}
