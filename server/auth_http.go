package server

import (
	"cmp"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/fault"
)

// guarded serves a route if the caller may use it, and for as long as the token is valid.
func (r *request) guarded(route route) (any, error) {
	who, err := r.server.callerFor(route.access, proof{authorization: r.Header.Get("Authorization"), tls: r.TLS})
	if err == nil {
		err = who.check(route.access, r.PathValue("app"))
	}
	if err != nil {
		return nil, err
	}
	ctx, release := who.bind(r.ctx)
	defer release()
	r.ctx, r.Body = ctx, guardedBody{r.Body, who}
	result, err := r.serve(route)
	if err != nil || r.streamed {
		err = cmp.Or(who.lapsed(), err)
	}
	return result, err
}

// guardedBody keeps a request that was begun before its token lapsed from being finished after.
type guardedBody struct {
	io.ReadCloser
	who *caller
}

func (b guardedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if lapsed := b.who.lapsed(); lapsed != nil {
		return 0, lapsed
	}
	return n, err
}

// checkBrowser refuses what a web page from elsewhere makes a browser send.
func checkBrowser(r *http.Request) error {
	// A page whose host name was rebound to 127.0.0.1 is of the same origin, but gives itself away by the name.
	// Under TLS the browser refuses the certificate for that name.
	if r.TLS == nil && !auth.IsLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return fault.Denied.Errorf("host %q is not loopback; use localhost or 127.0.0.1", r.Host)
	}
	// The standard check lets every GET pass. Only a link to a page outside the API may.
	asWrite := *r
	if strings.HasPrefix(r.URL.Path, "/v1/") || r.Header.Get("Sec-Fetch-Mode") != "navigate" {
		asWrite.Method = http.MethodPost
	}
	if err := new(http.CrossOriginProtection).Check(&asWrite); err != nil {
		return fault.Denied.Errorf("%w", err)
	}
	return nil
}
