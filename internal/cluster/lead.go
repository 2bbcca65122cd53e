package cluster

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/shard"
)

// group is a replica of a shard or of the catalogue.
type group interface {
	Lead(context.Context) (context.Context, error)
	Barrier(context.Context) error
	Freeze(context.Context, time.Duration) (*shard.Pin, error)
	Members() []shard.Member
	AddVoter(context.Context, shard.NodeID) error
	RemoveMember(context.Context, shard.NodeID) error
	TransferLeadership(context.Context, shard.NodeID) error
}

// led returns nil unless this node leads the group.
func (n *Node) led(id uint32) group {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.leading[id]
}

// leadWhenElected runs work through each leadership, under a context that ends with fault.ErrMoved.
func (n *Node) leadWhenElected(life context.Context, id uint32, g group, work func(context.Context)) {
	for {
		lead, err := g.Lead(life)
		if err != nil || life.Err() != nil {
			return
		}
		ctx, end := context.WithCancelCause(context.Background())
		over, release := notify.Both(life, lead)
		context.AfterFunc(over, func() { end(fault.ErrMoved) })
		n.mu.Lock()
		n.leading[id] = g
		n.mu.Unlock()
		n.Changed.Fire()
		work(ctx)
		n.mu.Lock()
		delete(n.leading, id)
		n.mu.Unlock()
		release()
	}
}

// HandOver passes on all that this node leads, where another can take it, and takes on no more.
func (n *Node) HandOver() {
	n.stopping.Store(true)
	ctx, cancel := context.WithTimeout(n.life, 3*time.Second)
	defer cancel()
	n.mu.Lock()
	leading := maps.Clone(n.leading)
	n.mu.Unlock()
	var handing sync.WaitGroup
	for id, g := range leading {
		handing.Go(func() {
			members := g.Members()
			for i := range members { // each shard starts with another, which spreads them
				if to := members[(i+int(id%256))%len(members)]; to.Voter && to.ID != n.self.ID && n.transfer(ctx, g, to.ID) == nil {
					return
				}
			}
		})
	}
	handing.Wait()
}

func (n *Node) transfer(ctx context.Context, g group, to shard.NodeID) error {
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	if report, err := n.Mesh.Ask(ctx, to); err != nil {
		return err
	} else if !report.Ready {
		return errors.New("the next leader is not ready")
	}
	return g.TransferLeadership(ctx, to)
}
