package source

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/wire"
)

func cleanPath(path string) string { return "/" + strings.Trim(path, "/") }

// ServeHTTP appends the events of a request, all or none.
func (p *port) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Type", "application/json")
	reject := func(status int, text string) {
		w.WriteHeader(status)
		_ = show.NewEncoder(w).Encode(map[string]string{"error": text, "class": "invalid"}) // it fails only if the client has gone
	}
	in, err := p.admitHTTP(r)
	switch encoding := r.Header.Get("Content-Encoding"); {
	case err != nil:
		p.WriteError(w, err)
		return
	case r.Method != http.MethodPost && r.Method != http.MethodPut:
		w.Header().Set("Allow", "POST, PUT")
		reject(http.StatusMethodNotAllowed, "this path takes POST or PUT")
		return
	case encoding != "" && encoding != "identity":
		reject(http.StatusUnsupportedMediaType, "send the body without a Content-Encoding")
		return
	}
	var body []byte
	if r.ContentLength <= int64(in.MaxMessage) {
		if body, err = io.ReadAll(io.LimitReader(r.Body, int64(in.MaxMessage)+1)); err != nil {
			p.WriteError(w, fault.Unavailable.Errorf("read the body: %w", err))
			return
		}
	}
	if max(len(body), int(r.ContentLength)) > in.MaxMessage {
		reject(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes; nothing was stored", in.MaxMessage))
		return
	}
	packed, err := in.pack(nil, &message{body: wire.View(body), transport: func(name string) (string, bool) {
		if values := r.Header.Values(name); len(values) > 0 {
			return strings.Join(values, ","), true
		}
		query := r.URL.Query()
		return query.Get(name), query.Has(name)
	}})
	if err != nil {
		p.WriteError(w, fmt.Errorf("%w; nothing was stored", err))
		return
	}
	appended, err := p.Engine.Append(r.Context(), in.app, in.Topic, r.Header.Get(service.ID), packed)
	if err != nil {
		p.WriteError(w, err)
		return
	}
	fmt.Fprintf(w, "{\"accepted\":%d}\n", appended.Accepted)
}

func (p *port) admitHTTP(r *http.Request) (*inlet, error) {
	// A source serves no page, so whatever a browser sends comes from another site, even if that has rebound its
	// name to this address.
	if r.Header.Get("Origin") != "" || r.Header.Get("Sec-Fetch-Site") != "" {
		return nil, fault.Denied.Errorf("a source takes no requests from web pages")
	}
	if r.TLS == nil && p.loopback() && !auth.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return nil, fault.Denied.Errorf("host %q is not loopback; use localhost or 127.0.0.1", r.Host)
	}
	authorization := r.Header.Get("Authorization")
	if _, password, ok := r.BasicAuth(); ok {
		authorization = "Bearer " + password
	}
	p.catchUp()
	in := p.routes.Load().byPath[cleanPath(r.URL.Path)]
	if in == nil {
		return nil, fault.NotFound.Errorf("no source of this port has the path %.200q", r.URL.Path)
	}
	return in, p.allow(in, authorization)
}
