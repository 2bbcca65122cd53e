package server

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grainmill/grainmill/client"
)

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

// Addr returns the address of the gRPC API, for [client.Dial].
func (s *Server) Addr() string { return s.grpcPort.Addr().String() }

// HTTPAddr returns the address of the HTTP API.
func (s *Server) HTTPAddr() string { return s.httpPort.Addr().String() }

// PeerAddr returns the address of the peer port, which is empty if there is none.
func (s *Server) PeerAddr() string {
	if s.peerPort == nil {
		return ""
	}
	return s.peerPort.Addr().String()
}
