// Package peer is the network between the nodes of a cluster: one port, which carries Raft's connections and
// calls between nodes, and admits members only.
//
// Each node has a key of its own, and the roster lists the members' keys. Both ends of a connection prove
// theirs by TLS. So there is no authority to guard or to renew, and a node that has been removed, or that
// belongs to another cluster, is shut out by not being listed.
package peer

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/shard"
)

// Member is what it takes to reach a node and to know it.
type Member struct {
	ID   shard.NodeID `json:"id"`
	Key  string       `json:"key,omitempty"`  // the SHA-256 of its public key, in hex
	Addr string       `json:"addr,omitempty"` // of its peer port
}

// Roster is the members as of a revision of the catalogue. Nodes pass it on, since one that has been away
// may not know the node that it must fetch the catalogue from.
type Roster struct {
	Revision uint64   `json:"revision"`
	Members  []Member `json:"members"`
	// Former has the keys of the last members that this node has seen go, so that it can tell them.
	Former []string `json:"former,omitempty"`
}

// Config describes a Mesh. A lone node has no Listener, and needs none of the other fields.
type Config struct {
	Listener net.Listener
	Addr     string // at which others reach Listener
	Cert     tls.Certificate
	Logger   *slog.Logger
	Save     func(Roster) // stores a newer roster
	Report   func() Report
	Removed  func() // hears that this node is no longer a member
}

// Mesh is one node's links to the others. It is safe for concurrent use.
type Mesh struct {
	// Changed fires when a node comes, goes or reports something new.
	Changed notify.Signal

	config   Config
	self     shard.NodeID
	handlers map[string]func(grpc.ServerStream) error
	ping     *Method[ping, pong]

	life        context.Context
	end         context.CancelFunc
	workers     sync.WaitGroup
	raft, calls *queueListener
	server      *grpc.Server

	mu       sync.Mutex
	roster   Roster
	links    map[shard.NodeID]*link
	accepted map[net.Conn]string // with the caller's key
}

// New returns a mesh that does nothing until Start.
func New(c Config) *Mesh {
	m := &Mesh{
		config: c, handlers: map[string]func(grpc.ServerStream) error{}, links: map[shard.NodeID]*link{}, accepted: map[net.Conn]string{},
		raft: newQueueListener(), calls: newQueueListener(),
	}
	m.life, m.end = context.WithCancel(context.Background())
	m.ping = NewMethod(m, "ping", m.answerPing)
	return m
}

// Network returns the mesh as Raft uses it, or nil for a lone node.
func (m *Mesh) Network() *shard.Network {
	if m.config.Listener == nil {
		return nil
	}
	return &shard.Network{
		Listener: m.raft,
		Dial: func(ctx context.Context, id shard.NodeID) (net.Conn, error) {
			return m.dial(ctx, id, raftProtocol)
		},
	}
}

// Start connects to the members.
func (m *Mesh) Start(self shard.NodeID, r Roster) {
	m.self = self
	m.Adopt(r)
}

// Serve admits the members, and answers the methods that have been made so far.
func (m *Mesh) Serve() {
	if m.config.Listener == nil {
		return
	}
	m.server = grpc.NewServer(m.serverOptions()...)
	m.workers.Go(func() { _ = m.server.Serve(m.calls) }) // it fails only by being stopped
	m.workers.Go(m.listen)
}

// Close ends all calls and connections, and closes the listener.
func (m *Mesh) Close() {
	m.mu.Lock()
	m.end()
	for conn := range m.accepted {
		conn.Close()
	}
	m.mu.Unlock()
	if m.config.Listener != nil {
		m.config.Listener.Close()
	}
	if m.server != nil {
		m.server.Stop()
	}
	m.workers.Wait()
}

// Roster returns the newest roster that this node has seen.
func (m *Mesh) Roster() Roster {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.roster
}

// Adopt takes a roster if it is newer, and cuts off the nodes that it lacks.
func (m *Mesh) Adopt(r Roster) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.Revision <= m.roster.Revision || m.life.Err() != nil || m.config.Listener == nil {
		return
	}
	if m.roster.Revision > 0 {
		r.Former = m.roster.formerIn(r)
	}
	m.roster = r
	m.config.Save(r)
	for id, l := range m.links {
		if !slices.ContainsFunc(r.Members, func(x Member) bool { return x.ID == id && x.Key == l.Key }) {
			l.end()
			delete(m.links, id)
		}
	}
	for _, member := range r.Members {
		if l := m.links[member.ID]; l != nil && !l.heardAddr {
			l.Addr = member.Addr
		} else if l == nil && member.ID != m.self {
			m.links[member.ID] = m.newLink(member)
		}
	}
	for conn, key := range m.accepted {
		if !m.admits(key) {
			conn.Close()
		}
	}
	m.Changed.Fire()
}

func (r Roster) formerIn(next Roster) []string {
	const remembered = 256
	former := slices.Clone(r.Former)
	for _, member := range r.Members {
		if !slices.ContainsFunc(next.Members, func(x Member) bool { return x.ID == member.ID }) {
			former = append(former, member.Key)
		}
	}
	return former[max(0, len(former)-remembered):]
}

func (m *Mesh) admits(key string) bool {
	return slices.ContainsFunc(m.roster.Members, func(x Member) bool { return x.Key == key })
}
