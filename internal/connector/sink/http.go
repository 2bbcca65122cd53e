package sink

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/service"
)

// responseBytes is how much of a response is read, so that its connection can be used again.
const responseBytes = 64 << 10

var contentTypes = map[app.Format]string{app.JSON: "application/json", app.XML: "application/xml", app.Text: "text/plain; charset=utf-8"}

type httpTransport struct {
	client      *http.Client
	method, url string
	header      http.Header
}

func newHTTP(s *connector.Sink, secrets *connector.Secrets, config *tls.Config) (transport, error) {
	text, urlErr := secrets.Resolve(s.URL)
	username, userErr := secrets.Resolve(s.Username)
	password, passwordErr := secrets.Resolve(s.Password)
	if err := errors.Join(urlErr, userErr, passwordErr); err != nil {
		return nil, err
	}
	u, err := connector.ParseHTTP(text, config != nil)
	if err != nil {
		return nil, err
	}
	if u.User != nil && username == "" {
		username = u.User.Username()
		password, _ = u.User.Password()
	}
	u.User = nil
	secrets.HideURL(u)
	h := &httpTransport{method: s.Sink.Method, url: u.String(), header: http.Header{"Content-Type": {contentTypes[cmp.Or(s.Map.Format, app.JSON)]}}}
	if username != "" {
		basic := base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
		secrets.Hide(password)
		secrets.Hide(basic)
		h.header.Set("Authorization", "Basic "+basic)
	}
	h.client = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: config, ForceAttemptHTTP2: true, DisableCompression: true,
			MaxIdleConnsPerHost: connector.Lanes, IdleConnTimeout: s.Channel.IdleTimeout,
		},
		// Most redirects turn a POST into a GET, whose 200 would not mean that the event has arrived.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return h, nil
}

func (h *httpTransport) close() { h.client.CloseIdleConnections() }

func (h *httpTransport) send(ctx context.Context, requests []request) (none service.Event, _ error) {
	r, err := http.NewRequestWithContext(ctx, h.method, h.url, bytes.NewReader(requests[0].body))
	if err != nil {
		return none, withoutURL(err)
	}
	r.Header = h.header.Clone()
	for _, header := range requests[0].outer {
		r.Header.Set(header.Name, header.Value)
	}
	r.Header.Set(service.ID, requests[0].id)
	r.Host = cmp.Or(r.Header.Get("Host"), r.Host)
	response, err := h.client.Do(r)
	if err != nil {
		return none, withoutURL(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(response.Body, responseBytes)) // the status has said it all
	switch code := response.StatusCode; {
	case code/100 == 2:
		return none, nil
	case code == http.StatusBadRequest || code == http.StatusRequestEntityTooLarge || code == http.StatusUnprocessableEntity:
		return none, refusal{fmt.Errorf("HTTP %d %s: %s", code, http.StatusText(code), strings.TrimSpace(string(body)))}
	case code/100 == 3:
		return none, fmt.Errorf("HTTP %d %s: a sink follows no redirect; write the url that it leads to", code, http.StatusText(code))
	default:
		return none, fmt.Errorf("HTTP %d %s", code, http.StatusText(code))
	}
}

// withoutURL drops the URL from an error, since that of a webhook is often its password.
func withoutURL(err error) error {
	if cause, ok := errors.AsType[*url.Error](err); ok {
		return cause.Err
	}
	return err
}
