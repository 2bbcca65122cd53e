package shard

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/hashicorp/raft"
)

// cluster is a set of nodes on loopback sockets, whose links can be cut.
type cluster struct {
	t      *testing.T
	config Config

	mu        sync.Mutex
	addresses map[NodeID]string
	owners    map[string]*member
	cut       func(from, to *member) bool
}

// member is one node, with its replica of shard 0.
type member struct {
	*Shard[uint64]
	c       *cluster
	disk    *vfs.MemFS
	wrap    func(vfs.FS) vfs.FS
	machine *journal
	// snapshots counts the snapshots that were sent to it.
	snapshots atomic.Int32
}

// newCluster starts some voters, of which the first leads.
func newCluster(t *testing.T, voters int, config Config) (*cluster, []*member) {
	config.Dir, config.Logger, config.MemTableBytes = "data", quiet, 256<<10
	c := &cluster{t: t, config: config, addresses: map[NodeID]string{}, owners: map[string]*member{}}
	members := []*member{c.add(Found)}
	members[0].lead()
	for range voters - 1 {
		m := c.add(Join)
		check(t, members[0].AddVoter(bounded(t), m.name()))
		members = append(members, m)
	}
	c.converge(members...)
	return c, members
}

func (c *cluster) add(ifNew IfNew) *member {
	m := &member{c: c, disk: vfs.NewCrashableMem()}
	m.start(ifNew)
	return m
}

// start opens the node, on a new port each time.
func (m *member) start(ifNew IfNew) {
	c := m.c
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(c.t, err)
	config := c.config
	config.FS, config.Network = m.disk, &Network{Listener: listener, Dial: m.dial}
	if m.wrap != nil {
		config.FS = m.wrap(m.disk)
	}
	h, err := OpenHost(config)
	check(c.t, err)
	c.t.Cleanup(func() { check(c.t, h.Close()) })
	c.mu.Lock()
	c.addresses[h.ID()], c.owners[listener.Addr().String()] = listener.Addr().String(), m
	c.mu.Unlock()
	m.machine = &journal{}
	m.Shard, err = Open(h, 0, m.machine, ifNew)
	check(c.t, err)
}

// stop forgets the address first, since another program may be given the port.
func (m *member) stop() {
	m.c.mu.Lock()
	delete(m.c.addresses, m.name())
	m.c.mu.Unlock()
	check(m.c.t, m.host.Close())
}

func (m *member) name() NodeID { return m.host.ID() }

func (m *member) lead() context.Context {
	m.c.t.Helper()
	lead, err := m.Lead(bounded(m.c.t))
	check(m.c.t, err)
	return lead
}

// elect has a member call an election now.
func (m *member) elect() {
	m.c.t.Helper()
	n := m.node.Load()
	_, err := n.deliver(&raft.TimeoutNowRequest{RPCHeader: n.header()})
	check(m.c.t, err)
	m.lead()
}

// dial makes a connection that no cut affects.
func (c *cluster) dial(ctx context.Context, id NodeID) (net.Conn, error) {
	c.mu.Lock()
	address, ok := c.addresses[id]
	c.mu.Unlock()
	if !ok {
		return nil, errors.New("no address")
	}
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (m *member) dial(ctx context.Context, id NodeID) (net.Conn, error) {
	conn, err := m.c.dial(ctx, id)
	if err != nil {
		return nil, err
	}
	m.c.mu.Lock()
	defer m.c.mu.Unlock()
	return &link{Conn: conn, from: m, to: m.c.owners[conn.RemoteAddr().String()]}, nil
}

// link is a connection that fails once it is cut.
type link struct {
	net.Conn
	from, to *member
	greeted  bool
}

var errCut = errors.New("link cut")

func (l *link) Write(p []byte) (int, error) {
	if l.from.c.isCut(l.from, l.to) {
		return 0, errCut
	}
	if !l.greeted && p[0] == kindSnapshot {
		l.to.snapshots.Add(1)
	}
	l.greeted = true
	return l.Conn.Write(p)
}

// Read drops a reply that was under way when the link was cut.
func (l *link) Read(p []byte) (int, error) {
	n, err := l.Conn.Read(p)
	if l.from.c.isCut(l.from, l.to) {
		return 0, errCut
	}
	return n, err
}

func (c *cluster) isCut(from, to *member) bool {
	c.mu.Lock()
	cut := c.cut
	c.mu.Unlock()
	return cut != nil && cut(from, to)
}

// setCut installs a rule that sees each read and write, and may block it or cut its link.
func (c *cluster) setCut(cut func(from, to *member) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.cut = cut
}

// isolate cuts every link of the given members, and mends all others.
func (c *cluster) isolate(members ...*member) {
	c.setCut(func(from, to *member) bool { return slices.Contains(members, from) || slices.Contains(members, to) })
}

// leader waits until one of the members leads.
func (c *cluster) leader(members ...*member) (leader *member) {
	c.t.Helper()
	eventually(c.t, "there is a leader", func() bool {
		return slices.ContainsFunc(members, func(m *member) bool {
			leader = m
			ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
			defer cancel()
			return m.Barrier(ctx) == nil
		})
	})
	return leader
}

// converge waits until the members have applied the same entries, checks that
// they hold the same journal, and returns it.
func (c *cluster) converge(members ...*member) []string {
	c.t.Helper()
	leader := c.leader(members...)
	goal := leader.Status().Applied
	want := names(c.t, leader.DB())
	for i, m := range members {
		eventually(c.t, "a follower catches up", func() bool { return m.Status().Applied >= goal })
		if got := names(c.t, m.DB()); !slices.Equal(got, want) || m.machine.count.Load() != uint64(len(want)) {
			c.t.Fatalf("member %d counts %d and has %q, but the leader has %q", i, m.machine.count.Load(), got, want)
		}
	}
	return want
}

// trimAll drops all of a member's log that it can do without.
func (m *member) trimAll() {
	applied := m.Status().Applied
	check(m.c.t, m.db.Flush())
	check(m.c.t, m.log.dropBefore(applied))
}
