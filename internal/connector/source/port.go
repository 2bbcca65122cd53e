package source

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
)

// port is a listener of sources. It outlives the deploys that leave its socket alone, and so do its streams.
type port struct {
	*Sources
	socket
	listener net.Listener
	routes   atomic.Pointer[routes]
	life     context.Context
	end      context.CancelFunc
	drain    func(patience context.Context) // returns once no request runs
}

func (p *port) serve(config *tls.Config) {
	p.life, p.end = context.WithCancel(p.Stopping)
	if p.http {
		p.serveHTTP(config)
	} else {
		p.serveGRPC(config)
	}
}

func (p *port) serveHTTP(config *tls.Config) {
	server := &http.Server{
		Handler: p, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute,
		ErrorLog: slog.NewLogLogger(p.Logger.Handler(), slog.LevelWarn), TLSConfig: config.Clone(),
	}
	p.drain = func(patience context.Context) {
		if server.Shutdown(patience) != nil {
			server.Close()
		}
	}
	go func() { // until the listener is closed
		if config != nil {
			_ = server.ServeTLS(p.listener, "", "")
		} else {
			_ = server.Serve(p.listener)
		}
	}()
}

func (p *port) serveGRPC(config *tls.Config) {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(frame.Codec()),
		grpc.UnknownServiceHandler(p.handleGRPC),
		grpc.StreamInterceptor(p.turnAwayStrangers),
		grpc.MaxRecvMsgSize(api.MaxMessage), // a source's own limit is checked later, so that the stream can go on
		grpc.StaticStreamWindowSize(api.StreamWindow),
		grpc.StaticConnWindowSize(api.ConnWindow),
		grpc.NumStreamWorkers(connector.Lanes),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.ConnectionTimeout(5 * time.Second),
		grpc.WaitForHandlers(true),
	}
	if config != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(config)))
	}
	server := grpc.NewServer(options...)
	registerReflection(server, portServices{p}, p.routes.Load)
	p.drain = func(patience context.Context) {
		defer context.AfterFunc(patience, server.Stop)()
		server.GracefulStop()
	}
	go func() { _ = server.Serve(p.listener) }() // until the listener is closed
}

// close frees the address at once. The function that it returns waits for the calls that are running.
func (p *port) close() (wait func()) {
	p.listener.Close()
	p.end()
	var longest time.Duration
	for _, in := range p.routes.Load().inlets {
		longest = max(longest, in.TerminationWait)
	}
	return func() {
		patience, cancel := context.WithTimeout(context.Background(), longest)
		defer cancel()
		p.drain(patience)
	}
}

// allow checks a caller of one of the port's sources. With a CA the handshake has done that. The certificate
// is never shown to the server, where a name that an app's own CA vouches for must give no rights.
func (p *port) allow(in *inlet, authorization string) error {
	if in.AllowAnonymous || p.files.CA != "" && !in.RequireAuth {
		return nil
	}
	if scheme, _, _ := strings.Cut(authorization, " "); in.RequireAuth && !strings.EqualFold(scheme, "Bearer") {
		return api.Unauthenticated("this source needs a token, as `Authorization: Bearer TOKEN`")
	}
	return p.Authorize(p.listener.Addr(), authorization, in.right(), in.app)
}

func authorizationOf(ctx context.Context) string {
	return strings.Join(metadata.ValueFromIncomingContext(ctx, "authorization"), ",")
}

// turnAwayStrangers refuses, before any message is read, a caller who may use none of the port's sources.
func (p *port) turnAwayStrangers(srv any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	for _, in := range p.routes.Load().inlets {
		if err = p.allow(in, authorizationOf(stream.Context())); err == nil {
			return handle(srv, stream)
		}
	}
	return api.ToStatus(err)
}

func (p *port) handleGRPC(_ any, stream grpc.ServerStream) error {
	path, _ := grpc.MethodFromServerStream(stream)
	c, authorization := &call{sources: p.Sources, life: p.life, stream: stream}, authorizationOf(stream.Context())
	may := func(in *inlet) error { return p.allow(in, authorization) }
	if in := p.routes.Load().byPath[path]; in != nil {
		c.route = func(*message) (*inlet, error) {
			if in := p.routes.Load().byPath[path]; in != nil {
				return in, may(in)
			}
			return nil, errClosing
		}
		return c.serve(in.Method.Own.IsStreamingClient())
	}
	name, method, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	if !slices.Contains(service.EventServices, name) || method != service.Process && method != service.Consume || len(p.routes.Load().byName) == 0 {
		return status.Errorf(codes.Unimplemented, "no source of this port serves %.200q", path)
	}
	c.events = true
	c.route = func(m *message) (*inlet, error) {
		r := p.routes.Load()
		// Siddhi's sources ignore the sequence, and with one source there is nothing to pick.
		if sole := r.sole(); sole != nil && c.nameIn(m, service.StreamID) == "" {
			return sole, may(sole)
		}
		return r.find(method, c.nameIn(m, service.StreamID, service.Sequence), may)
	}
	return c.serve(method == service.Consume)
}
