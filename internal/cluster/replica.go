package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/shard"
)

// reviewEvery is how often a node looks for what is out of place, if nothing prompts it.
const reviewEvery = 500 * time.Millisecond

// Replica is this node's copy of a shard.
type Replica struct {
	*shard.Shard[*ledger.Result]
	ID     uint32
	Ledger *ledger.Ledger
	stop   func() // returns once no role uses it
}

func (n *Node) replica(id uint32) *Replica {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.replicas[id]
}

func (n *Node) openReplica(id uint32, ifNew shard.IfNew) (err error) {
	r := &Replica{ID: id, Ledger: ledger.New()}
	if r.Shard, err = shard.Open(n.host, id, r.Ledger, ifNew); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(n.life)
	done := make(chan none)
	r.stop = func() { cancel(); <-done }
	n.workers.Go(func() {
		defer close(done)
		n.leadWhenElected(ctx, id, r, func(ctx context.Context) {
			var steering sync.WaitGroup
			steering.Go(func() { n.review(ctx, func() error { return n.steerShard(ctx, r) }) })
			n.roles.Shard(ctx, r)
			steering.Wait()
		})
	})
	n.mu.Lock()
	defer n.mu.Unlock()
	n.replicas[id] = r
	return nil
}

// review runs step after each change, and now and then, until ctx ends. A step that fails is tried again.
func (n *Node) review(ctx context.Context, step func() error) {
	var every <-chan time.Time
	if n.config.Peer != nil {
		every = time.Tick(reviewEvery)
	}
	for ctx.Err() == nil {
		changed, peersChanged := n.Changed.Next(), n.Mesh.Changed.Next()
		if err := step(); err != nil {
			n.logger.Debug("the cluster is not yet as it should be", "error", err)
		}
		select {
		case <-changed:
		case <-peersChanged:
		case <-every:
		case <-ctx.Done():
		}
	}
}

// follow keeps this node's roster and replicas as the catalogue says.
func (n *Node) follow() {
	n.workers.Go(func() {
		n.review(n.life, func() error { n.Mesh.Adopt(n.Catalog().Roster()); return nil })
	})
	n.review(n.life, func() error {
		if !n.Synced() {
			if err := n.introduce(); err != nil {
				return err
			}
			n.Mesh.Adopt(n.Catalog().Roster())
			n.synced.Store(true)
			n.Changed.Fire()
		}
		var errs []error
		for i, p := range n.Catalog().Shards {
			switch id, r := uint32(i), n.replica(uint32(i)); {
			case r == nil && slices.Contains(p.Replicas, n.self.ID):
				n.must(n.openReplica(id, shard.Join))
			case r != nil && !slices.Contains(p.Replicas, n.self.ID):
				errs = append(errs, n.shed(r))
			}
		}
		return errors.Join(errs...)
	})
}

// must stops the node if its disk has failed it.
func (n *Node) must(err error) {
	if err != nil {
		n.end(err)
	}
}

// shed deletes a replica that the shard has let go. A voter that forgot its log could lose commands, and a
// closed replica cannot become one, so the question is asked again after closing.
func (n *Node) shed(r *Replica) error {
	if member, err := n.isMember(n.life, r.ID, n.self.ID); member || err != nil {
		return err
	}
	n.mu.Lock()
	delete(n.replicas, r.ID)
	n.mu.Unlock()
	r.stop()
	n.must(r.Close())
	if member, err := n.isMember(n.life, r.ID, n.self.ID); member || err != nil {
		n.must(n.openReplica(r.ID, shard.Join))
		return err
	}
	n.must(n.host.Remove(r.ID))
	return nil
}

func (n *Node) isMember(ctx context.Context, id uint32, node shard.NodeID) (bool, error) {
	members, err := n.Members(ctx, id)
	return slices.ContainsFunc(members, func(m shard.Member) bool { return m.ID == node }), err
}

// Members asks a shard's leader which nodes hold it.
func (n *Node) Members(ctx context.Context, id uint32) (members []shard.Member, _ error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := n.Route(ctx, id, func(leader shard.NodeID) (err error) {
		members, err = n.members.Call(ctx, leader, id)
		return err
	})
	return members, err
}

func (n *Node) serveMembers(ctx context.Context, id uint32) ([]shard.Member, error) {
	g := n.led(id)
	if g == nil {
		return nil, fault.ErrMoved
	}
	members := g.Members() // the barrier commits after any change that this shows
	return members, Moved(ctx, g.Barrier(ctx))
}
