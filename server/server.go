// Package server is one Grainmill node: the engine behind its gRPC and HTTP APIs. The grainmill command
// starts one, and so can any Go program, with its actions linked in if it likes.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/test/bufconn"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/source"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
)

// The defaults of [Config].
const (
	DefaultData   = "./grainmill-data"
	DefaultListen = api.DefaultAddr
	DefaultHTTP   = api.DefaultHTTPAddr
)

// closeGrace is how long Close lets requests finish.
const closeGrace = 3 * time.Second

// Config says how to start a server. Every field is optional.
type Config struct {
	Data   string // the data directory, which is made if need be
	Listen string // the gRPC address, which needs TLS off loopback; port 0 picks a free one
	HTTP   string // the HTTP address, likewise
	TLS    TLS
	// RequireAuth asks for a token or a client certificate on every call but health checks, as a server
	// that is off loopback always does.
	RequireAuth bool
	AdminToken  string       // replaces the one in DATA/admin.token
	Logger      *slog.Logger // by default, text on standard error

	// Peer is the address of the peer port, which makes the server a node of a cluster.
	Peer string
	// Advertise is the HOST at which others reach ports that listen on every address. With a PORT, that
	// replaces the peer port's.
	Advertise string
	// Join is the gRPC addresses of members, separated by commas. It needs the cluster's AdminToken, and
	// counts only while Data is empty.
	Join string
	// Shards is how many a new data directory has: by default 8 with Peer, and else 1.
	Shards int

	// Actions run inside this process, with Options. [Server.Deploy] then builds and starts no plugins.
	Actions handler.Actions
	Options []handler.Option

	// Prepare runs before the server answers any request. Deploy there, and no client finds its app missing.
	Prepare func(*Server) error
}

// Server is a running node.
type Server struct {
	config  Config
	engine  *engine.Engine
	service *service
	sources *source.Sources
	intake  *intake

	token     string // the admin token
	tokenHash auth.Hash
	tls       *tls.Config       // nil for plain text
	exposed   bool              // a port is off loopback
	inProcess *bufconn.Listener // for Client, under TLS

	grpcPort, httpPort net.Listener
	peerPort           net.Listener // nil for a lone server
	grpc               *grpc.Server
	health             *health.Server
	http               *http.Server
	requests           sync.RWMutex // read-locked by each HTTP request

	stopping context.Context // ends the calls that would never end by themselves
	stop     context.CancelCauseFunc
	close    func() error
}

// Start opens the data directory, and returns once the server answers requests.
func Start(config Config) (*Server, error) {
	config.Data = cmp.Or(config.Data, DefaultData)
	config.Logger = cmp.Or(config.Logger, slog.New(slog.NewTextHandler(os.Stderr, nil)))
	s := &Server{config: config, intake: newIntake(frame.Codec())}
	s.stopping, s.stop = context.WithCancelCause(context.Background())
	s.close = sync.OnceValue(s.shutDown)
	if err := s.open(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.grpc, s.http = s.newGRPC(), s.newHTTP()
	s.servePorts()
	return s, nil
}

func (s *Server) open() (err error) {
	if err := auth.CheckSecret(s.config.AdminToken); err != nil && s.config.AdminToken != "" {
		return fmt.Errorf("admin token: %w", err)
	}
	if s.tls, err = s.config.TLS.load(); err != nil {
		return err
	}
	s.inProcess = bufconn.Listen(api.SocketBuffer)
	if s.grpcPort, err = s.listen("gRPC", cmp.Or(s.config.Listen, DefaultListen)); err != nil {
		return err
	}
	if s.httpPort, err = s.listen("HTTP", cmp.Or(s.config.HTTP, DefaultHTTP)); err != nil {
		return err
	}
	config := engine.Config{Dir: s.config.Data, Logger: s.config.Logger, Connectors: s.connectors()}
	if s.config.Actions != nil || s.config.Options != nil {
		config.Linked = s.config.Actions.Program(s.config.Options...)
	}
	if err := s.placeInCluster(&config); err != nil {
		return err
	}
	if s.engine, err = engine.Open(config); err != nil {
		return err
	}
	if err := cmp.Or(s.refuseSecondCluster(), s.removeUploads()); err != nil {
		return err
	}
	go func() {
		<-s.engine.Node().Done()
		s.stop(s.engine.Node().Err())
	}()
	s.service = &service{engine: s.engine, stopping: s.stopping, streams: &limit.Quota{PerApp: limit.AppStreams, InAll: limit.NodeStreams}}
	if s.token, err = adminToken(s.config.Data, s.config.AdminToken); err != nil {
		return err
	}
	s.tokenHash = auth.HashOf(s.token)
	if s.startSources(); s.config.Prepare == nil {
		return nil
	}
	return s.config.Prepare(s)
}

// Done is closed when the server stops serving: at Close, or if it fails. Close then returns the failure.
func (s *Server) Done() <-chan struct{} { return s.stopping.Done() }

// Close ends open streams, gives other requests a few seconds to finish, and releases the data directory.
func (s *Server) Close() error { return s.close() }

var errStopping = fault.Unavailable.Errorf("the server is stopping")

func (s *Server) shutDown() error {
	s.stop(errStopping)
	var errs []error
	if cause := context.Cause(s.stopping); errors.Is(cause, cluster.ErrRemoved) {
		s.config.Logger.Info("this node has been removed from its cluster")
	} else if !errors.Is(cause, errStopping) {
		errs = append(errs, cause)
	}
	if s.grpc != nil {
		s.stopServing()
	}
	for _, port := range []net.Listener{s.grpcPort, s.httpPort} {
		if port != nil {
			port.Close() // already closed if it was served
		}
	}
	if s.sources != nil {
		s.sources.Close()
	}
	if s.engine != nil {
		errs = append(errs, s.engine.Close())
	}
	if s.peerPort != nil {
		s.peerPort.Close() // the engine has, unless it never opened
	}
	return errors.Join(errs...)
}

func (s *Server) stopServing() {
	s.health.Shutdown()
	grace, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	context.AfterFunc(grace, s.grpc.Stop)
	var stopped sync.WaitGroup
	stopped.Go(s.grpc.GracefulStop)
	if s.http.Shutdown(grace) != nil {
		s.http.Close()
	}
	stopped.Wait()
	s.requests.Lock() // for good: no request may use the engine from here on
}
