package peer

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/shard"
)

// A connection names its use in the TLS handshake.
const (
	raftProtocol = "grainmill-raft/1"
	callProtocol = "grainmill-call/1"
)

// A connection for calls starts with one of these from the node that takes it.
const (
	verdictMember = 1 + iota
	verdictRemoved
)

const handshakePatience = 5 * time.Second

// KeyOf returns the name under which a roster lists a certificate's key.
func KeyOf(cert *x509.Certificate) string {
	sum := sha256.Sum256(cert.RawSubjectPublicKeyInfo)
	return hex.EncodeToString(sum[:])
}

// tlsConfig trusts keys, not names or authorities. The handshake itself proves that the other end has its key.
func (m *Mesh) tlsConfig(trusts func(key string) error, protocols ...string) *tls.Config {
	return &tls.Config{
		Certificates: []tls.Certificate{m.config.Cert}, NextProtos: protocols, MinVersion: tls.VersionTLS13,
		ClientAuth: tls.RequireAnyClientCert, InsecureSkipVerify: true, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true,
		VerifyConnection: func(s tls.ConnectionState) error { return trusts(KeyOf(s.PeerCertificates[0])) },
	}
}

func (m *Mesh) dial(ctx context.Context, id shard.NodeID, protocol string) (net.Conn, error) {
	m.mu.Lock()
	var to Member
	if l := m.links[id]; l != nil {
		to = l.Member
	}
	m.mu.Unlock()
	if to.Addr == "" {
		return nil, fmt.Errorf("node %s is no member", id)
	}
	dialer := tls.Dialer{NetDialer: &net.Dialer{Timeout: handshakePatience}, Config: m.tlsConfig(func(key string) error {
		if key != to.Key {
			return fmt.Errorf("another node than %s answers at %s", id, to.Addr)
		}
		return nil
	}, protocol)}
	dialer.Config.ServerName = "from-" + string(m.self) // in the clear, for logs and for whoever carries it
	conn, err := dialer.DialContext(ctx, "tcp", to.Addr)
	if err == nil && protocol == callProtocol {
		if err = m.awaitVerdict(ctx, conn); err != nil {
			conn.Close()
		}
	}
	return conn, err
}

func (m *Mesh) awaitVerdict(ctx context.Context, conn net.Conn) error {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var verdict [1]byte
	if _, err := io.ReadFull(conn, verdict[:]); err != nil {
		return fmt.Errorf("it has not admitted this node: %w", err)
	}
	if verdict[0] == verdictRemoved {
		m.config.Removed()
		return errors.New("this node has been removed")
	}
	return nil
}

var errStranger = errors.New("the caller is no member of this cluster")

func (m *Mesh) listen() {
	config := m.tlsConfig(func(key string) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		if !m.admits(key) && !slices.Contains(m.roster.Former, key) {
			return errStranger
		}
		return nil
	}, raftProtocol, callProtocol)
	for {
		raw, err := m.config.Listener.Accept()
		if err == nil {
			m.workers.Go(func() { m.admit(tls.Server(raw, config)) })
			continue
		}
		if errors.Is(err, net.ErrClosed) || m.life.Err() != nil {
			return
		}
		m.config.Logger.Warn("cannot accept a peer", "error", err)
		time.Sleep(100 * time.Millisecond)
	}
}

func (m *Mesh) admit(secure *tls.Conn) {
	ctx, cancel := context.WithTimeout(m.life, handshakePatience)
	defer cancel()
	if err := secure.HandshakeContext(ctx); err != nil {
		m.config.Logger.Debug("refused a peer", "addr", secure.RemoteAddr(), "claims", secure.ConnectionState().ServerName, "error", err)
		secure.Close()
		return
	}
	state, conn := secure.ConnectionState(), &acceptedConn{secure, m}
	key := KeyOf(state.PeerCertificates[0])
	to := map[string]*queueListener{raftProtocol: m.raft, callProtocol: m.calls}[state.NegotiatedProtocol]
	m.mu.Lock()
	admitted := to != nil && m.admits(key) && m.life.Err() == nil
	removed := !m.admits(key) && slices.Contains(m.roster.Former, key)
	m.accepted[secure.NetConn()] = key
	m.mu.Unlock()
	if to == m.calls && admitted { // a write that fails ends the connection
		_, _ = conn.Write([]byte{verdictMember})
	} else if to == m.calls && removed {
		_, _ = conn.Write([]byte{verdictRemoved})
	}
	if !admitted || !to.hand(ctx, conn) {
		conn.Close()
	}
}

// acceptedConn leaves the mesh's list when it is closed.
type acceptedConn struct {
	*tls.Conn
	mesh *Mesh
}

func (c *acceptedConn) Close() error {
	c.mesh.mu.Lock()
	delete(c.mesh.accepted, c.NetConn())
	c.mesh.mu.Unlock()
	return c.NetConn().Close() // TLS's farewell could block on a peer that hangs
}
