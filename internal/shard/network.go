package shard

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// Network links a node to the others. This package trusts whatever connects:
// encryption, and admitting members only, belong in Listener and Dial.
type Network struct {
	// Listener serves every shard, until Accept first fails. The Host closes it.
	Listener net.Listener
	// Dial connects to a node's Listener, wherever that is now.
	Dial func(context.Context, NodeID) (net.Conn, error)
}

// A connection starts with its kind, its shard and the id of the node that it
// is meant for, since another node may have taken over the address.
const (
	kindCalls    = 1
	kindSnapshot = 2

	greetingBytes = 1 + 4 + nodeIDLength
)

const (
	// These bound a silence, not a whole call, so size does not matter.
	callPatience     = 5 * time.Second
	snapshotPatience = time.Minute

	// pooledConns is one connection for entries and one for heartbeats.
	pooledConns = 2
)

func (h *Host) listen() {
	for {
		c, err := h.config.Network.Listener.Accept()
		if err != nil {
			return
		}
		h.workers.Go(func() { h.route(c) })
	}
}

// route hands a new connection to its shard.
func (h *Host) route(raw net.Conn) {
	c := newConn(h.ctx, raw, callPatience)
	var greeting [greetingBytes]byte
	if _, err := io.ReadFull(c, greeting[:]); err != nil {
		return
	}
	kind, r := greeting[0], h.replica(binary.BigEndian.Uint32(greeting[1:]))
	if kind != kindCalls && kind != kindSnapshot || r == nil || NodeID(greeting[5:]) != h.id {
		c.Close()
		return
	}
	c.patience = snapshotPatience
	if kind == kindCalls {
		// The caller may keep it in its pool for any length of time.
		c.patience = 0
		_ = c.SetDeadline(time.Time{}) // fails only if closed, which a read reports
	}
	r.accept(c)
}

func (h *Host) dial(ctx context.Context, kind byte, shard uint32, to NodeID) (net.Conn, error) {
	network := h.config.Network
	if network == nil {
		return nil, errors.New("the shard has other members, but this node has no peer address")
	}
	dialCtx, cancel := context.WithTimeout(ctx, callPatience)
	defer cancel()
	raw, err := network.Dial(dialCtx, to)
	if err != nil {
		return nil, err
	}
	c := newConn(ctx, raw, callPatience)
	if kind == kindSnapshot {
		c.patience = snapshotPatience
	}
	if _, err := c.Write(append(binary.BigEndian.AppendUint32([]byte{kind}, shard), to...)); err != nil {
		return nil, err
	}
	return c, nil
}

// conn closes when its context ends, when it is silent for longer than its
// patience, and after any error, so that nothing reads on from mid-message.
type conn struct {
	net.Conn
	patience time.Duration // 0 is for ever
	release  func() bool
}

func newConn(ctx context.Context, c net.Conn, patience time.Duration) *conn {
	return &conn{c, patience, context.AfterFunc(ctx, func() { c.Close() })}
}

func (c *conn) Close() error {
	c.release()
	return c.Conn.Close()
}

func (c *conn) Read(p []byte) (int, error) { return c.transfer(c.Conn.Read, p) }

func (c *conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.transfer(c.Conn.Write, p[written:min(len(p), written+1<<20)])
		written += n
	}
	return written, err
}

func (c *conn) transfer(move func([]byte) (int, error), p []byte) (int, error) {
	if c.patience > 0 {
		_ = c.SetDeadline(time.Now().Add(c.patience)) // fails only if closed, which move reports
	}
	n, err := move(p)
	if err != nil {
		c.Close()
	}
	return n, err
}

// streams is the raft.StreamLayer under one raft.NetworkTransport, which either
// dials or accepts. In Raft, a node's address is its id.
type streams struct {
	ctx      context.Context
	self     NodeID
	dial     func(NodeID) (net.Conn, error)
	accepted chan net.Conn
}

func newStreams(ctx context.Context, self NodeID, dial func(NodeID) (net.Conn, error)) *streams {
	return &streams{ctx, self, dial, make(chan net.Conn)}
}

// transport returns a transport that lasts as long as the context. It does not
// pipeline: entries are few and large, and a pipeline drains a backlog at only
// one batch for each wake-up.
func (s *streams) transport(logger *slog.Logger) *raft.NetworkTransport {
	t := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: s, Logger: newRaftLogger(logger), MaxPool: pooledConns, MaxRPCsInFlight: 1, MsgpackUseNewTimeFormat: true,
	})
	context.AfterFunc(s.ctx, func() { t.Close() })
	return t
}

func (s *streams) Accept() (net.Conn, error) {
	select {
	case c := <-s.accepted:
		return c, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *streams) Dial(to raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	return s.dial(NodeID(to))
}

func (s *streams) Close() error   { return nil }
func (s *streams) Addr() net.Addr { return nodeAddr(s.self) }

type nodeAddr NodeID

func (nodeAddr) Network() string  { return "node" }
func (a nodeAddr) String() string { return string(a) }
