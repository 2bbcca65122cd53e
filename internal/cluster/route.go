package cluster

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

// leaderPatience is how long a request waits for a shard to have a leader, which covers several elections.
const leaderPatience = 10 * time.Second

type none = struct{}

type methods struct {
	commit  *peer.Method[[]byte, uint64]
	members *peer.Method[uint32, []shard.Member]
}

func (n *Node) defineMethods() {
	n.commit = peer.NewMethod(n.Mesh, "commit", n.serveCommit)
	n.members = peer.NewMethod(n.Mesh, "members", n.serveMembers)
}

// Leader returns the node that is believed to lead a shard, or "" if none is known.
func (n *Node) Leader(id uint32) shard.NodeID {
	var known shard.NodeID
	if id == Control {
		known, _ = n.control.Leader()
	} else if r := n.replica(id); r != nil {
		known, _ = r.Leader()
	}
	if known == n.self.ID {
		return known
	}
	all := n.Mesh.Health()
	if all[known].Up {
		return known
	}
	for node, health := range all {
		if health.Up && slices.Contains(health.Leads, id) {
			return node
		}
	}
	return ""
}

// Route calls ask with a shard's leader, and again for as long as the answer is fault.ErrMoved. So what ask
// does must be safe to repeat.
func (n *Node) Route(ctx context.Context, id uint32, ask func(leader shard.NodeID) error) error {
	var giveUp time.Time
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		began := time.Now()
		if leader := n.Leader(id); leader != "" {
			if err := ask(leader); !errors.Is(err, fault.ErrMoved) {
				return err
			}
		}
		if now := time.Now(); giveUp.IsZero() || now.Sub(began) > time.Second {
			giveUp = now.Add(leaderPatience)
		} else if now.After(giveUp) {
			return fault.Unavailable.Errorf("%s has no leader that this node can reach: see `grainmill cluster status`", shard.Name(id))
		}
		n.Mesh.Hurry()
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-n.life.Done():
			return ErrClosed
		}
	}
}

// Moved translates an error of the shard package for Route.
func Moved(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fault.ErrMoved
}
