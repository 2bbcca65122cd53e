package client

import (
	"context"
	"crypto/tls"
	"net"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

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

// transport never lets a token or data leave the machine in plain text. It also says which advertised addresses
// may be dialled: the user has vouched only for those that were given.
func (s settings) transport(given []string) (_ credentials.TransportCredentials, mayDial func(string) bool) {
	plain := s.tls == nil && !slices.ContainsFunc(given, isRemote)
	unverified := s.tls != nil && s.tls.InsecureSkipVerify
	mayDial = func(addr string) bool {
		return !s.givenOnly && !unverified && isAddr(addr) && (!plain || !isRemote(addr))
	}
	if plain {
		return insecure.NewCredentials(), mayDial
	}
	return credentials.NewTLS(s.tls), mayDial
}

func isRemote(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	return host != "" && !auth.IsLoopback(host)
}

// WithToken sends a token with every call.
func WithToken(token string) Option {
	return WithDialOptions(grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + token}))
}

type bearer map[string]string

type anonymousKey struct{}

// anonymous returns a context whose calls carry no token.
func anonymous(ctx context.Context) context.Context {
	return context.WithValue(ctx, anonymousKey{}, true)
}

func (b bearer) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if ctx.Value(anonymousKey{}) != nil {
		return nil, nil
	}
	return b, nil
}
func (bearer) RequireTransportSecurity() bool { return false }
