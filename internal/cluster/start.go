package cluster

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/pki"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/store"
)

// The files that a member has beside its replicas.
const (
	identityFile = "peer.pem"
	rosterFile   = "members.json"
	RemovedFile  = "REMOVED"
)

const joinPatience = time.Minute

// ErrRemoved ends a node that is no longer a member.
var ErrRemoved = errors.New("this node has been removed from its cluster; to join again, start with an empty data directory")

func (n *Node) path(name string) string { return n.config.Host.FS.PathJoin(n.config.Host.Dir, name) }

func (n *Node) identity() (tls.Certificate, error) {
	pem, err := store.ReadFile(n.config.Host.FS, n.path(identityFile))
	if pem == nil && err == nil {
		var made pki.Pair
		if made, err = pki.NewCA("grainmill node", 100*365*24*time.Hour); err == nil {
			pem = slices.Concat(made.Cert, made.Key)
			err = store.WriteFile(n.config.Host.FS, n.path(identityFile), slices.Clone(pem))
		}
	}
	var cert tls.Certificate
	if err == nil {
		cert, err = tls.X509KeyPair(pem, pem)
	}
	if err != nil {
		return cert, fmt.Errorf("%s: %w", n.path(identityFile), err)
	}
	return cert, nil
}

func (n *Node) loadRoster() (r peer.Roster, _ error) {
	if removed, _ := store.ReadFile(n.config.Host.FS, n.path(RemovedFile)); removed != nil {
		return r, ErrRemoved
	}
	stored, err := store.ReadFile(n.config.Host.FS, n.path(rosterFile))
	if stored != nil && err == nil {
		err = json.Unmarshal(stored, &r)
	}
	if err != nil {
		return r, fmt.Errorf("%s: %w", n.path(rosterFile), err)
	}
	return r, nil
}

func (n *Node) saveRoster(r peer.Roster) {
	stored, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = store.WriteFile(n.config.Host.FS, n.path(rosterFile), stored)
	}
	if err != nil { // without it, a restart would not know that it has peers
		n.end(fmt.Errorf("save the members: %w", err))
	}
}

// Start founds a cluster, joins one or takes its place again. A node that is its cluster's only member, or
// has just joined, has the catalogue when Start returns. Any other has to wait for a majority: see Synced.
func (n *Node) Start(roles Roles) error {
	n.roles = roles
	held, err := n.host.Shards()
	if err != nil {
		return err
	}
	roster, err := n.loadRoster()
	if err != nil {
		return err
	}
	joining := roster.Revision == 0 && n.config.Join != nil
	switch {
	case n.config.Shards > keys.MaxShards:
		return fmt.Errorf("%d shards are over the limit of %d", n.config.Shards, keys.MaxShards)
	case len(roster.Members) > 1 && n.config.Peer == nil:
		return fmt.Errorf("%s belongs to a cluster of %d nodes: start it with --peer", n.config.Host.Dir, len(roster.Members))
	case joining && len(held) > 0:
		return fmt.Errorf("%s holds the data of a server of its own, and only an empty directory can join a cluster", n.config.Host.Dir)
	case joining:
		if roster, err = n.join(); err != nil {
			return err
		}
	case len(roster.Members) == 1 && n.config.Join != nil:
		n.logger.Warn("not joining: the data directory already has a cluster of its own")
	}
	ifNew := shard.Found
	if roster.Revision > 0 {
		ifNew = shard.Join
	}
	if n.Mesh.Start(n.self.ID, roster); n.Err() != nil {
		return n.Err()
	}
	if n.control, err = shard.Open(n.host, Control, &n.catalog, ifNew); err != nil {
		return err
	}
	n.Mesh.Serve()
	if members := n.control.Members(); len(members) == 1 && members[0].ID == n.self.ID {
		if err := n.found(); err != nil {
			return err
		}
	}
	return n.run(joining || len(n.control.Members()) == 1)
}

func (n *Node) join() (peer.Roster, error) {
	ctx, cancel := context.WithTimeout(n.life, joinPatience)
	defer cancel()
	roster, err := n.config.Join(ctx, n.self)
	if err != nil {
		return roster, fmt.Errorf("join: %w", err)
	}
	return roster, nil
}

// found makes the shards and the first state, unless the log turns out to have them.
func (n *Node) found() error {
	if _, err := n.control.Lead(n.life); err != nil || n.Catalog().Revision > 0 {
		return err
	}
	first := n.Catalog().Next(rand.Text())
	first.Members, first.RosterRevision = []catalog.Member{n.self}, first.Revision
	for id := range n.shardCount() {
		if err := n.openReplica(id, shard.Found); err != nil {
			return err
		}
		first.Shards = append(first.Shards, catalog.Placement{Replicas: []shard.NodeID{n.self.ID}, Leader: n.self.ID})
	}
	command, err := first.Command()
	if err == nil {
		_, err = n.control.Propose(n.life, command)
	}
	return err
}

func (n *Node) run(wait bool) error {
	held, err := n.host.Shards()
	if err != nil {
		return err
	}
	for _, id := range held {
		if id != Control && n.replica(id) == nil {
			if err := n.openReplica(id, shard.Join); err != nil {
				return err
			}
		}
	}
	n.workers.Go(func() { n.leadWhenElected(n.life, Control, n.control, n.leadControl) })
	n.workers.Go(n.follow)
	if !wait {
		return nil
	}
	ctx, cancel := context.WithTimeout(n.life, joinPatience)
	defer cancel()
	if err = n.Changed.Await(ctx, n.Synced); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("the cluster has not reached this node at %s: check that --peer or --advertise names an address that the others can dial", n.self.Addr)
	}
	return err
}

// introduce brings the catalogue and this node's record in it up to date.
func (n *Node) introduce() error {
	return n.Update(n.life, func(s *catalog.State) error {
		if n.config.Shards != 0 && int(n.config.Shards) != len(s.Shards) {
			n.end(fmt.Errorf("the cluster has %s, and that cannot change: leave out --shards", plural.Of(len(s.Shards), "shard")))
			return n.Err()
		}
		m := s.Member(n.self.ID)
		if m == nil {
			return ErrRemoved
		}
		now := n.self
		if now.Leaving = m.Leaving; now == *m {
			return Unchanged
		}
		*m = now
		return nil
	})
}
