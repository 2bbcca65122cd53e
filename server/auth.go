package server

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/fault"
)

// access says who may make a call.
type access uint8

const (
	users  access = iota // anyone, unless Config.RequireAuth
	anyone               // health checks
	admins
)

// authorize checks the value of an Authorization header.
func (s *Server) authorize(need access, authorization string) error {
	if need == anyone || need == users && !s.config.RequireAuth {
		return nil
	}
	scheme, token, _ := strings.Cut(authorization, " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return api.Unauthenticated("this needs the admin token, which is in admin.token in the server's data directory")
	}
	if subtle.ConstantTimeCompare([]byte(strings.TrimSpace(token)), []byte(s.token)) != 1 {
		return api.Unauthenticated("the token is not the one in admin.token in the server's data directory")
	}
	return nil
}

// adminToken reads the token, or writes one if the file is missing or a crash left it empty.
func adminToken(dir string) (string, error) {
	path := filepath.Join(dir, "admin.token")
	text, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(text)); token != "" {
		return token, nil
	} else if err == nil {
		err = os.Remove(path) // an existing file would keep its mode
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read admin token: %w", err)
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", fmt.Errorf("write admin token: %w", err)
	}
	token := rand.Text()
	_, err = file.WriteString(token + "\n")
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", fmt.Errorf("write admin token: %w", err)
	}
	return token, nil
}

// checkBrowser refuses what a web page from elsewhere makes a browser send to a loopback server.
func checkBrowser(r *http.Request) error {
	// A page whose host name was rebound to 127.0.0.1 is of the same origin, but gives itself away by the name.
	host := strings.ToLower((&url.URL{Host: r.Host}).Hostname())
	if host != "localhost" && !net.ParseIP(host).IsLoopback() {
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
