// Package client is the Go SDK of Grainmill.
//
// A [Client] is safe for concurrent use, and a program needs only one. Its calls retry by themselves while
// the server is away, until their context ends, and a retry never repeats an effect.
//
// A key is a string: the text itself, a long in decimal, or the raw bytes.
package client

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// DefaultAddr is where a server listens unless told otherwise.
const DefaultAddr = api.DefaultAddr

// Client is a connection to a server, or to the nodes of a cluster.
type Client struct {
	conn     *router
	rpc      pb.GrainmillClient
	addrs    string
	retryFor time.Duration

	life context.Context // ends when Close has flushed
	end  context.CancelFunc

	idPrefix [13]byte
	lastID   atomic.Uint64

	mu     sync.Mutex
	closed bool
	topics map[[2]string]*Topic
}

// Option is a setting for [Dial].
type Option func(*settings)

type settings struct {
	retryFor  time.Duration
	tls       *tls.Config
	dial      []grpc.DialOption
	givenOnly bool
}

// WithRetryFor makes a call give up with [ErrUnavailable] once the server has been away for d. Without it,
// calls go on until their context ends.
func WithRetryFor(d time.Duration) Option { return func(s *settings) { s.retryFor = d } }

// WithoutDiscovery keeps a client to the addresses that it is given. It never dials those that nodes advertise.
func WithoutDiscovery() Option { return func(s *settings) { s.givenOnly = true } }

// WithDialOptions passes options to gRPC, such as interceptors.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

// Dial makes a client for "host:port", or for several nodes of one cluster, separated by commas. It finds the
// other nodes by itself. It does not wait for a connection: see [Client.Ping].
func Dial(addrs string, options ...Option) (_ *Client, err error) {
	given := api.Each(strings.Split(addrs, ","), strings.TrimSpace)
	for _, addr := range given {
		if !isAddr(addr) {
			return nil, fmt.Errorf("server address %q is not HOST:PORT, such as %s", addr, DefaultAddr)
		}
	}
	s := settings{retryFor: maxRetryAge, dial: dialOptions()}
	for _, set := range options {
		set(&s)
	}
	c := &Client{addrs: addrs, retryFor: s.retryFor, topics: map[[2]string]*Topic{}}
	c.life, c.end = context.WithCancel(context.Background())
	if c.conn, err = newRouter(c.life, given, s); err != nil {
		c.end()
		return nil, err
	}
	c.rpc = pb.NewGrainmillClient(c.conn)
	rand.Read(c.idPrefix[copy(c.idPrefix[:], wire.DrawnID):])
	return c, nil
}

func isAddr(addr string) bool {
	_, _, err := net.SplitHostPort(addr)
	return err == nil && !strings.Contains(addr, "/")
}

func dialOptions() []grpc.DialOption {
	return []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 1.5, Jitter: 0.2, MaxDelay: longestPause},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 15 * time.Second, Timeout: 15 * time.Second}),
		grpc.WithStaticStreamWindowSize(api.StreamWindow),
		grpc.WithStaticConnWindowSize(api.ConnWindow),
		grpc.WithWriteBufferSize(api.SocketBuffer),
		grpc.WithMaxHeaderListSize(api.MaxMessage), // an error's details travel in a trailer
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(api.MaxMessage)),
		grpc.WithDisableRetry(),
	}
}

// Ping returns once the server has answered.
func (c *Client) Ping(ctx context.Context) error {
	_, err := c.Apps(ctx)
	return err
}

// Close flushes every topic, until ctx ends, and then disconnects. It returns what [Topic.Flush] would.
func (c *Client) Close(ctx context.Context) error {
	c.mu.Lock()
	topics, again := c.topics, c.closed
	c.topics, c.closed = nil, true
	c.mu.Unlock()
	if again {
		return nil
	}
	for _, t := range topics {
		t.close()
	}
	var errs []error
	for _, t := range topics {
		errs = append(errs, t.Flush(ctx))
	}
	c.end()
	c.conn.close()
	return errors.Join(errs...)
}

// newID returns an idempotency key that no other request has. The keys of one client ascend, so the server
// writes its receipts in order.
func (c *Client) newID() []byte {
	id := append(make([]byte, 0, len(c.idPrefix)+8), c.idPrefix[:]...)
	return binary.BigEndian.AppendUint64(id, c.lastID.Add(1))
}

// idOr returns the caller's idempotency key, or else a new one.
func (c *Client) idOr(own string) []byte {
	if own != "" {
		return []byte(own)
	}
	return c.newID()
}
