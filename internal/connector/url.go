package connector

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/connector/service"
)

// findMethod is service.Find, for a connector that needs a response if process is implied.
func findMethod(url, implied string, files *protoregistry.Files) (*service.Method, error) {
	m, err := service.Find(url, implied, files)
	switch {
	case err != nil:
		return nil, err
	case implied == service.Process && (m.Own == nil && m.Name != implied || m.Own != nil && m.Own.IsStreamingClient()):
		return nil, fmt.Errorf("method %s takes a stream, and so has no response for each request; name a unary method, such as process", m.Name)
	case hasSecret(m.Address):
		return m, nil
	}
	return m, CheckAddress(m.Address)
}

// hasSecret reports whether text can be checked only once a server has resolved it.
func hasSecret(text string) bool { return strings.Contains(text, "${") }

// CheckAddress checks HOST:PORT.
func CheckAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if number, _ := strconv.ParseUint(port, 10, 17); err != nil || host == "" || number == 0 || number > 65535 {
		return errors.New("the url needs a host and a port from 1 to 65535, as in 127.0.0.1:8888")
	}
	return nil
}

// ParseListenURL is ParseHTTP for a source.
func ParseListenURL(text string, secure bool) (*url.URL, error) {
	u, err := ParseHTTP(text, secure)
	switch {
	case err != nil:
		return nil, err
	case u.User != nil || u.RawQuery != "":
		return nil, errors.New("a source's url has only a host, a port and a path; for tokens, write `require_auth: true`")
	case u.Scheme == "https" && !secure:
		return nil, errors.New("https needs a certificate; add tls with a cert_file")
	}
	return u, nil
}

// ParseHTTP reads the URL of an http connector, which is secure if it has TLS settings. Errors never repeat it.
func ParseHTTP(text string, secure bool) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	switch {
	case strings.Contains(text, "{{"):
		return nil, errors.New("a url takes no {{field}}; put the field in a header or in the payload")
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return nil, errors.New("write the url as http://HOST:PORT/PATH, or with https")
	case secure && u.Scheme == "http":
		return nil, errors.New("it has tls settings, and its url begins with http://; write https://")
	}
	return u, nil
}
