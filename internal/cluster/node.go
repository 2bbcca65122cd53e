// Package cluster keeps a node's replicas where the catalogue wants them, and finds the leader of each shard.
// It knows nothing of apps. A lone server is a cluster of one, with no peer port.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// Control is the number of the catalogue's Raft group.
const Control = shard.Catalog

// defaultShards is how many shards a new cluster has. A lone server has one.
const defaultShards = 8

// Config describes a node. Host needs its FS, Dir and Logger, and the rest is optional.
type Config struct {
	Host   shard.Config
	Shards uint32 // of a new cluster; any other must have this many

	Peer             net.Listener // the node closes it
	Addr, GRPC, HTTP string       // at which others reach Peer, and clients the node
	// Join asks a member to take this node in. It is used only while the directory is empty.
	Join func(context.Context, catalog.Member) (peer.Roster, error)
}

// Roles is the work that comes with leading. Each function runs until its context ends.
type Roles struct {
	Shard   func(context.Context, *Replica)
	Control func(context.Context)
	Ready   func() bool // the node can take on shards
}

// Node is safe for concurrent use.
type Node struct {
	Mesh *peer.Mesh
	// Changed fires when the catalogue, or what this node holds or leads, has changed.
	Changed notify.Signal

	config  Config
	logger  *slog.Logger
	roles   Roles
	self    catalog.Member
	host    *shard.Host
	catalog catalog.Machine
	control *shard.Shard[*catalog.Copy]
	methods
	cuts cutMethods

	life     context.Context
	end      context.CancelCauseFunc
	workers  sync.WaitGroup
	synced   atomic.Bool // the catalogue has been current at some time since the start
	stopping atomic.Bool
	leaving  sync.Once

	mu       sync.Mutex
	replicas map[uint32]*Replica
	leading  map[uint32]group
}

// ErrClosed means that the node is stopping.
var ErrClosed = fault.Unavailable.Errorf("the server is stopping")

// Open opens a node's directory. Make the mesh's methods, and then call Start.
func Open(c Config) (_ *Node, err error) {
	n := &Node{config: c, logger: c.Host.Logger, replicas: map[uint32]*Replica{}, leading: map[uint32]group{}}
	n.life, n.end = context.WithCancelCause(context.Background())
	n.catalog.Changed = n.Changed.Fire
	n.catalog.Applied(&catalog.Copy{State: new(catalog.State)})
	mesh := peer.Config{Listener: c.Peer, Addr: c.Addr, Logger: n.logger, Save: n.saveRoster, Report: n.report, Removed: n.leave}
	if n.self.GRPC, n.self.HTTP = c.GRPC, c.HTTP; c.Peer != nil {
		if mesh.Cert, err = n.identity(); err != nil {
			return nil, errors.Join(err, c.Peer.Close())
		}
		n.self.Key, n.self.Addr = peer.KeyOf(mesh.Cert.Leaf), c.Addr
	}
	n.Mesh = peer.New(mesh)
	n.defineMethods()
	n.defineCutMethods()
	c.Host.Network = n.Mesh.Network()
	if n.host, err = shard.OpenHost(c.Host); err != nil {
		n.Mesh.Close()
		return nil, err
	}
	n.self.ID = n.host.ID()
	return n, nil
}

// ID returns the node's id.
func (n *Node) ID() shard.NodeID { return n.self.ID }

// Done is closed when the node stops, or has been removed from its cluster. Err then says which.
func (n *Node) Done() <-chan struct{} { return n.life.Done() }

// Err returns why the node has stopped, or nil.
func (n *Node) Err() error { return context.Cause(n.life) }

// Catalog returns this node's copy of the catalogue, which may be behind.
func (n *Node) Catalog() *catalog.State { return n.catalog.Current().State }

// CatalogDB returns the database of that copy. It is open until Close.
func (n *Node) CatalogDB() *pebble.DB { return n.control.DB() }

// Replicas describes this node's replicas, and the database of their logs.
func (n *Node) Replicas() ([]shard.Report, *pebble.Metrics) { return n.host.Report() }

// Synced reports whether the copy has been current at some time since the start.
func (n *Node) Synced() bool { return n.synced.Load() }

// Ready reports whether the node knows the catalogue, and a leader for every shard.
func (n *Node) Ready() bool {
	if !n.Synced() || n.stopping.Load() || n.life.Err() != nil {
		return false
	}
	for id := range n.Catalog().Shards {
		if n.Leader(uint32(id)) == "" {
			return false
		}
	}
	return true
}

func (n *Node) report() peer.Report {
	ready := n.Synced() && !n.stopping.Load() && n.roles.Ready()
	n.mu.Lock()
	defer n.mu.Unlock()
	return peer.Report{Leads: slices.Sorted(maps.Keys(n.leading)), Ready: ready, Disk: n.host.Disk.Level()}
}

// Close ends the roles, and closes the replicas. Call HandOver first.
func (n *Node) Close() error {
	n.end(ErrClosed)
	n.workers.Wait()
	n.Mesh.Close()
	return n.host.Close()
}

func (n *Node) shardCount() uint32 {
	if n.config.Peer == nil {
		return cmp.Or(n.config.Shards, 1)
	}
	return cmp.Or(n.config.Shards, defaultShards)
}
