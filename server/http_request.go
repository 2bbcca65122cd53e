package server

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/wire"
)

// request is an HTTP request that is being served.
type request struct {
	*http.Request
	ctx      context.Context
	w        http.ResponseWriter
	query    url.Values
	server   *Server
	service  *service
	streamed bool
	upload   heldBody
}

func (s *Server) serveRoute(route route, w http.ResponseWriter, httpRequest *http.Request) {
	r := &request{Request: httpRequest, ctx: traced(httpRequest.Context(), httpRequest.Header.Values), w: w, server: s, service: s.service}
	result, err := r.guarded(route)
	switch {
	case r.streamed && err != nil:
		_, body := failureOf(err)
		_ = show.NewEncoder(w).Encode(body) // the status has gone out, so the last line tells
	case r.streamed:
	case err != nil:
		writeError(w, err)
	default:
		if answer, ok := result.(withStatus); ok {
			writeJSON(w, answer.status, answer.body)
		} else {
			writeJSON(w, http.StatusOK, result)
		}
	}
}

// traced takes a request's trace context from its headers, or its gRPC metadata.
func traced(ctx context.Context, header func(name string) []string) context.Context {
	if parents := header(wire.TraceParent); len(parents) == 1 {
		return wire.WithTrace(ctx, wire.NewTrace(parents[0], strings.Join(header(wire.TraceState), ",")))
	}
	return ctx
}

// withStatus is a result whose status is not 200.
type withStatus struct {
	status int
	body   any
}

func (r *request) serve(route route) (_ any, err error) {
	if r.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	for name := range r.query {
		if known := strings.Fields(route.parameters + " timeout"); !slices.Contains(known, name) {
			return nil, fault.Invalid.Errorf("unknown parameter %q; this takes %s", name, strings.Join(known, ", "))
		}
	}
	if r.query.Has("timeout") {
		timeout, err := time.ParseDuration(r.query.Get("timeout"))
		if err != nil || timeout <= 0 {
			return nil, fault.Invalid.Errorf("timeout %q is not a duration such as 30s", r.query.Get("timeout"))
		}
		var cancel context.CancelFunc
		r.ctx, cancel = context.WithTimeout(r.ctx, timeout)
		defer cancel()
	}
	defer r.upload.release()
	result, err := route.serve(r)
	return result, cmp.Or(r.upload.err, err)
}

// optional returns a query parameter if it was given, even if it is empty.
func (r *request) optional(name string) *string {
	if !r.query.Has(name) {
		return nil
	}
	return new(r.query.Get(name))
}

// flag reads a query parameter that is on if it is there with no value.
func (r *request) flag(name string) (bool, error) {
	text := r.query.Get(name)
	if text == "" {
		return r.query.Has(name), nil
	}
	on, err := strconv.ParseBool(text)
	if err != nil {
		return false, fault.Invalid.Errorf("%s is %q; give true or false", name, text)
	}
	return on, nil
}

// number reads a query parameter that is 0 if it is missing.
func (r *request) number(name string, bits int) (uint64, error) {
	if !r.query.Has(name) {
		return 0, nil
	}
	n, err := strconv.ParseUint(r.query.Get(name), 10, bits)
	if err != nil {
		return 0, fault.Invalid.Errorf("%s is %q; give a whole number from 0 to %d", name, r.query.Get(name), uint64(1)<<bits-1)
	}
	return n, nil
}

func (r *request) limit() (uint32, error) {
	n, err := r.number("limit", 31)
	return uint32(n), err
}

func (r *request) id() []byte { return []byte(r.Header.Get("Idempotency-Key")) }

func (r *request) body() io.Reader {
	r.upload = heldBody{ReadCloser: r.Body, r: r}
	return http.MaxBytesReader(r.w, &r.upload, limit.Batch)
}

// stream sends items as lines, at once.
func (r *request) stream(items ...any) error {
	if !r.streamed {
		r.streamed = true
		r.w.Header().Set("Content-Type", "application/x-ndjson")
	}
	lines := show.NewEncoder(r.w)
	for _, item := range items {
		if err := lines.Encode(item); err != nil {
			return err
		}
	}
	return http.NewResponseController(r.w).Flush()
}

// delegate leaves the whole answer to a handler.
func (r *request) delegate(h http.Handler) (any, error) {
	r.streamed = true
	h.ServeHTTP(r.w, r.Request)
	return nil, nil
}

// done is the body of an answer that has nothing to say.
type done struct{}

// page is part of a range. Next, if there is more, is the from of the next request.
type page[Item, Position any] struct {
	Items []Item    `json:"items"`
	Next  *Position `json:"next,omitempty"`
}
