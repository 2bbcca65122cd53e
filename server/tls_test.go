package server_test

import (
	"cmp"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

// authority issues certificates into files.
type authority struct {
	t    *testing.T
	ca   pki.Pair
	file string
}

func newAuthority(t *testing.T) authority {
	ca, err := pki.NewCA("test", time.Hour)
	a := authority{t: t, ca: ca}
	a.file = a.save(ca, err).Cert
	return a
}

func (a authority) save(pair pki.Pair, err error) pki.Files {
	dir := a.t.TempDir()
	files := pki.Files{Cert: filepath.Join(dir, "crt"), Key: filepath.Join(dir, "key")}
	check(a.t, cmp.Or(err, pair.Write(files.Cert, files.Key)))
	return files
}

func (a authority) server(host string) server.TLS {
	files := a.save(a.ca.IssueNode("node", []string{host}, time.Hour))
	return server.TLS{Cert: files.Cert, Key: files.Key, CA: a.file}
}

func (a authority) client(own pki.Files) *tls.Config {
	config, err := client.LoadTLS(a.file, own.Cert, own.Key)
	check(a.t, err)
	return config
}

func viaLoopback(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return "127.0.0.1:" + port
}

// wantOnBoth asks each port for the demo app's status. Both must succeed if want is "", and else fail with it.
func wantOnBoth(t *testing.T, s *server.Server, config *tls.Config, token, want string) {
	t.Helper()
	options := []client.Option{client.WithTLS(config)}
	request, err := http.NewRequestWithContext(testbed.Context(t), http.MethodGet, "https://"+viaLoopback(s.HTTPAddr())+"/v1/apps/demo/status", nil)
	check(t, err)
	request.Host = "mill.example"
	if token != "" {
		options = append(options, client.WithToken(token))
		request.Header.Set("Authorization", "Bearer "+token)
	}
	if _, err = testbed.Dial(t, viaLoopback(s.Addr()), options...).Status(testbed.Context(t), "demo"); want == "" {
		check(t, err)
	} else {
		wantFailure(t, err, client.ErrDenied, want)
	}
	response, err := (&http.Transport{TLSClientConfig: config, DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		if !strings.HasPrefix(want, "tls: ") { // the alert can lose a race with the connection's end
			t.Errorf("HTTPS gave %v, want %q", err, want)
		}
		return
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if (response.StatusCode == http.StatusOK) != (want == "") || !strings.Contains(string(body), want) {
		t.Errorf("HTTPS gave %s %s, %v; want %q", response.Status, body, err, want)
	}
}

// The server listens on every address, and is reached through loopback.
func TestOffLoopback(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	config := demoConfig(t)
	config.Listen, config.HTTP, config.TLS = "0.0.0.0:0", "0.0.0.0:0", ours.server("127.0.0.1")
	s := start(t, config)
	ctx, admin, plain := testbed.Context(t), ownClient(t, s), ours.client(pki.Files{})
	secret := newToken(t, admin, "reader", "demo", client.RightRead)
	certificate := func(from authority, name string, validFor time.Duration) *tls.Config {
		pair, issueErr := from.ca.IssueClient(name, validFor)
		cert, err := tls.X509KeyPair(pair.Cert, pair.Key)
		check(t, cmp.Or(issueErr, err))
		return &tls.Config{RootCAs: plain.RootCAs, Certificates: []tls.Certificate{cert}}
	}
	_, err := admin.CreateToken(ctx, client.Token{Name: "reports", Rights: []client.Right{client.RightRead}, Apps: []string{"demo"}, Certificate: true})
	check(t, err)

	wantOnBoth(t, s, plain, secret, "")
	wantOnBoth(t, s, plain, "", "needs a client certificate or a token")
	wantOnBoth(t, s, plain, "wrong", "unknown")
	wantOnBoth(t, s, theirs.client(pki.Files{}), secret, "tls: failed to verify")
	wantOnBoth(t, s, certificate(theirs, "reports", time.Hour), "", "tls: unknown certificate authority")
	wantOnBoth(t, s, certificate(ours, "reports", -time.Minute), "", "tls: expired")
	wantOnBoth(t, s, certificate(ours, "stranger", time.Hour), "", "has no rights")
	wantOnBoth(t, s, certificate(ours, "reader", time.Hour), "", "has no rights") // the name of a token that has a secret

	reports := certificate(ours, "reports", time.Hour)
	wantOnBoth(t, s, reports, "", "")
	_, err = testbed.Dial(t, viaLoopback(s.Addr()), client.WithTLS(reports)).Table("demo", "counters").Invoke(ctx, "a", "echo", client.Value{})
	wantFailure(t, err, client.ErrDenied, `needs the right "invoke"`)
	check(t, admin.RevokeToken(ctx, "reports"))
	wantOnBoth(t, s, reports, "", "has no rights")

	err = testbed.Dial(t, viaLoopback(s.Addr()), client.WithToken(secret), client.WithRetryFor(0)).Ping(ctx)
	wantFailure(t, err, client.ErrUnavailable, "")
	response, err := http.Get("http://" + viaLoopback(s.HTTPAddr()) + "/healthz")
	if err == nil && response.Body.Close() == nil && response.StatusCode != http.StatusBadRequest {
		t.Errorf("plain HTTP gave %s", response.Status)
	}
}

func TestOnePortOffLoopbackClosesBoth(t *testing.T) {
	a, config := newAuthority(t), demoConfig(t)
	config.TLS = a.server("127.0.0.1")
	s := start(t, config)
	wantOnBoth(t, s, a.client(pki.Files{}), "", "")
	check(t, s.Close())
	config.HTTP = ":0"
	wantOnBoth(t, start(t, config), a.client(pki.Files{}), "", "needs a client certificate or a token")
}

func TestRequireClientCert(t *testing.T) {
	a, config := newAuthority(t), demoConfig(t)
	config.TLS = a.server("127.0.0.1")
	config.TLS.RequireClientCert = true
	s := start(t, config)
	secret := newToken(t, ownClient(t, s), "reader", "demo", client.RightRead)
	wantOnBoth(t, s, a.client(pki.Files{}), secret, "tls: certificate required")
	wantOnBoth(t, s, a.client(a.save(a.ca.IssueClient("anyone", time.Hour))), secret, "")
}

func TestACertificateForAnotherHost(t *testing.T) {
	a, config := newAuthority(t), demoConfig(t)
	config.TLS = a.server("mill.example")
	wantOnBoth(t, start(t, config), a.client(pki.Files{}), "", "tls: failed to verify")
}

func TestBadSettingsStopTheStart(t *testing.T) {
	a := newAuthority(t)
	good, other, expired := a.server("localhost"), a.server("localhost"), a.save(a.ca.IssueNode("n", nil, -time.Minute))
	for want, config := range map[string]server.Config{
		"does not match":        {TLS: server.TLS{Cert: good.Cert, Key: other.Key}},
		"both a certificate":    {TLS: server.TLS{CA: good.CA}},
		"holds no certificate":  {TLS: server.TLS{Cert: good.Cert, Key: good.Key, CA: good.Key}},
		"needs their authority": {TLS: server.TLS{Cert: good.Cert, Key: good.Key, RequireClientCert: true}},
		"expired on":            {TLS: server.TLS{Cert: expired.Cert, Key: expired.Key}},
		"16 or more":            {AdminToken: "short"},
	} {
		config.Data, config.Listen, config.HTTP = t.TempDir(), "127.0.0.1:0", "127.0.0.1:0"
		s, err := server.Start(config)
		if err == nil {
			s.Close()
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
