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
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// DefaultAddr is where a server listens unless told otherwise.
const DefaultAddr = api.DefaultAddr

// Client is a connection to a server.
type Client struct {
	conn     *grpc.ClientConn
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
	calls  *callStream
}

// Option is a setting for [Dial].
type Option func(*settings)

type settings struct {
	retryFor time.Duration
	tls      *tls.Config
	dial     []grpc.DialOption
}

// WithToken sends a token with every call.
func WithToken(token string) Option {
	return WithDialOptions(grpc.WithPerRPCCredentials(bearer{"authorization": "Bearer " + token}))
}

// WithRetryFor makes a call give up with [ErrUnavailable] once the server has been away for d. Without it,
// calls go on until their context ends.
func WithRetryFor(d time.Duration) Option { return func(s *settings) { s.retryFor = d } }

// WithDialOptions passes options to gRPC, such as interceptors.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) { s.dial = append(s.dial, options...) }
}

type bearer map[string]string

func (b bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return b, nil
}
func (bearer) RequireTransportSecurity() bool { return false }

// Dial makes a client for "host:port", or for the first that answers of several, separated by commas. It
// does not wait for a connection: see [Client.Ping].
func Dial(addrs string, options ...Option) (*Client, error) {
	var state resolver.State
	for addr := range strings.SplitSeq(addrs, ",") {
		addr = strings.TrimSpace(addr)
		if _, _, err := net.SplitHostPort(addr); err != nil || strings.Contains(addr, "/") {
			return nil, fmt.Errorf("server address %q is not HOST:PORT, such as %s", addr, DefaultAddr)
		}
		state.Addresses = append(state.Addresses, resolver.Address{Addr: addr, ServerName: addr})
	}
	servers := manual.NewBuilderWithScheme("grainmill")
	servers.InitialState(state)

	s := settings{retryFor: maxRetryAge, dial: append(dialOptions(), grpc.WithResolvers(servers))}
	for _, set := range options {
		set(&s)
	}
	s.dial = slices.Insert(s.dial, 0, grpc.WithTransportCredentials(transport(s.tls, state.Addresses)))
	conn, err := grpc.NewClient("grainmill:///"+state.Addresses[0].Addr, s.dial...)
	if err != nil {
		return nil, fmt.Errorf("dial %s: %w", addrs, err)
	}
	c := &Client{conn: conn, rpc: pb.NewGrainmillClient(conn), addrs: addrs, retryFor: s.retryFor, topics: map[[2]string]*Topic{}}
	c.life, c.end = context.WithCancel(context.Background())
	rand.Read(c.idPrefix[copy(c.idPrefix[:], wire.DrawnID):])
	return c, nil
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
	return errors.Join(append(errs, c.conn.Close())...)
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
