package server

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/pki"
)

// TLS names the PEM files with which both ports serve TLS. Cert and Key are read again when they change.
type TLS struct {
	Cert, Key string
	CA        string // the authority of clients' certificates; without it, none is asked for
	// RequireClientCert ends every connection that has no certificate of CA, even for a health check.
	RequireClientCert bool
}

// load returns nil for plain text.
func (t TLS) load() (*tls.Config, error) {
	if t == (TLS{}) {
		return nil, nil
	}
	if t.RequireClientCert && t.CA == "" {
		return nil, errors.New("requiring client certificates needs their authority: give --tls-ca")
	}
	config, err := pki.Files{Cert: t.Cert, Key: t.Key, CA: t.CA}.Server()
	if err == nil && t.RequireClientCert {
		config.ClientAuth = tls.RequireAndVerifyClientCert
	}
	return config, err
}

func onLoopback(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return ok && tcp.IP.IsLoopback()
}

// listen opens one of the server's own ports. One that is off loopback makes them all ask for credentials.
func (s *Server) listen(what, addr string) (net.Listener, error) {
	resolved, err := net.ResolveTCPAddr("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("listen for %s: %w", what, err)
	}
	if s.exposed = s.exposed || !onLoopback(resolved); s.exposed && s.tls == nil {
		return nil, fmt.Errorf("listen for %s: %q is not on loopback, so it needs TLS: give --tls-cert and --tls-key, "+
			"which `grainmill cert` makes, or use 127.0.0.1:%d", what, addr, resolved.Port)
	}
	port, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, fmt.Errorf("listen for %s: %w", what, err)
	}
	return port, nil
}

// servePorts starts to answer requests.
func (s *Server) servePorts() {
	go func() { s.stop(s.grpc.Serve(s.grpcPort)) }()
	if s.tls == nil {
		go func() { s.stop(s.http.Serve(s.httpPort)) }()
		return
	}
	s.http.TLSConfig = s.tls.Clone()
	go func() { s.stop(s.http.ServeTLS(s.httpPort, "", "")) }()
	go func() { s.stop(s.grpc.Serve(s.inProcess)) }()
}

// Client returns a new client of this server that holds the admin token. Close it before the server.
func (s *Server) Client(options ...client.Option) (*client.Client, error) {
	own := []client.Option{client.WithToken(s.token)}
	if s.tls != nil { // the server may know neither who signed its certificate, nor a client's that it accepts
		own = append(own, client.WithoutDiscovery(), client.WithDialOptions(
			grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return s.inProcess.DialContext(ctx) }),
		))
	}
	return client.Dial(s.Addr(), append(own, options...)...)
}

func (s *Server) grpcCredentials() credentials.TransportCredentials {
	if s.tls == nil {
		return insecure.NewCredentials()
	}
	return socketTLS{credentials.NewTLS(s.tls)}
}

// socketTLS is TLS for every connection but those that never leave the process.
type socketTLS struct {
	credentials.TransportCredentials
}

func (t socketTLS) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	if conn.LocalAddr().Network() == "bufconn" {
		return insecure.NewCredentials().ServerHandshake(conn)
	}
	return t.TransportCredentials.ServerHandshake(conn)
}
