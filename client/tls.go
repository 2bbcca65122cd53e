package client

import (
	"crypto/tls"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/pki"
)

// WithTLS connects with these TLS settings. Without it, a client speaks plain text on loopback, and anywhere
// else TLS that trusts the system's authorities.
func WithTLS(config *tls.Config) Option { return func(s *settings) { s.tls = config } }

// LoadTLS reads settings for [WithTLS] from PEM files: the authority of the server's certificate, or "" for
// the system's, and the client's own certificate and key, or "" for none.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	return pki.Files{CA: caFile, Cert: certFile, Key: keyFile}.Client()
}

// transport never lets a token or data leave the machine in plain text.
func transport(config *tls.Config, servers []resolver.Address) credentials.TransportCredentials {
	if config == nil && !slices.ContainsFunc(servers, isRemote) {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}

func isRemote(server resolver.Address) bool {
	host, _, _ := net.SplitHostPort(server.Addr)
	return host != "" && !auth.IsLoopback(host)
}

// refusedByTLS reports whether a connection failed for a certificate, which no retry cures. gRPC keeps only
// the text of such an error.
func refusedByTLS(err error) bool {
	text := err.Error()
	return strings.HasPrefix(text, "connection error: ") && strings.Contains(text, "tls: ")
}
