package server

import (
	"crypto/tls"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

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
