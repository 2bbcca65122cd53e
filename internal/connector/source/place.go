package source

import (
	"cmp"
	"crypto/tls"
	"net"
	"net/netip"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/pki"
)

// socket is what the sources that share a port must agree on.
type socket struct {
	addr  netip.AddrPort
	http  bool
	files pki.Files // zero for plain text
}

func (s socket) loopback() bool { return s.addr.Addr().IsLoopback() }

// place is where a source listens, with its secrets resolved.
type place struct {
	socket
	path    string // empty for EventService
	tls     *tls.Config
	secrets *connector.Secrets
}

func (in *inlet) locate(lookupEnv func(string) (string, bool)) (_ *place, err error) {
	p := &place{socket: socket{http: in.Type == app.HTTP}, secrets: &connector.Secrets{LookupEnv: lookupEnv}}
	defer func() { err = p.secrets.Clean(err) }()
	address, err := p.readURL(in)
	if err == nil {
		err = connector.CheckAddress(address)
	}
	if err != nil {
		return nil, err
	}
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, err
	}
	p.addr = netip.AddrPortFrom(resolved.AddrPort().Addr().Unmap(), resolved.AddrPort().Port())
	if in.TLS == nil {
		if !p.loopback() && !in.AllowAnonymous {
			return nil, connector.ErrExposed
		}
		return p, nil
	}
	if p.files, err = p.secrets.Files(in.TLS); err != nil {
		return nil, err
	}
	if p.tls, err = p.files.Server(); err == nil && p.files.CA != "" {
		p.tls.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return p, err
}

func (p *place) readURL(in *inlet) (address string, _ error) {
	if !p.http {
		if in.Method.Own != nil {
			p.path = in.Method.Path()
		}
		return p.secrets.Resolve(in.Method.Address)
	}
	text, err := p.secrets.Resolve(in.URL)
	if err != nil {
		return "", err
	}
	u, err := connector.ParseListenURL(text, in.TLS != nil)
	if err != nil {
		return "", err
	}
	p.path = cleanPath(u.Path)
	return net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])), nil
}
