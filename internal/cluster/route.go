package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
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
			return fault.Unavailable.Errorf("%s has no leader that this node can reach: see `grainmill cluster status`", GroupName(id))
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

// GroupName names a shard or the catalogue in a message.
func GroupName(id uint32) string {
	if id == Control {
		return "the catalogue"
	}
	return fmt.Sprint("shard ", id)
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

// serveCommit commits a command of the catalogue, or with none only a barrier, and returns the index reached.
func (n *Node) serveCommit(ctx context.Context, command []byte) (_ uint64, err error) {
	if n.led(Control) == nil {
		return 0, fault.ErrMoved
	}
	if len(command) == 0 {
		err = n.control.Barrier(ctx)
	} else {
		_, err = n.control.Propose(ctx, command)
	}
	return n.catalog.Current().Index, Moved(ctx, err)
}

// Commit commits a command of the catalogue, perhaps more than once, and returns once this node has it.
func (n *Node) Commit(ctx context.Context, command []byte) error {
	index, err := n.Propose(ctx, command)
	if err != nil {
		return err
	}
	ctx, cancel := notify.Both(ctx, n.life)
	defer cancel()
	ctx, cancel = context.WithTimeoutCause(ctx, joinPatience, fault.Unavailable.Errorf("this node's copy of the catalogue does not catch up"))
	defer cancel()
	return n.Changed.Await(ctx, func() bool { return n.catalog.Current().Index >= index })
}

// Propose is Commit without the wait for this node. It returns the index that the leader has reached.
func (n *Node) Propose(ctx context.Context, command []byte) (index uint64, _ error) {
	err := n.Route(ctx, Control, func(leader shard.NodeID) (err error) {
		index, err = n.commit.Call(ctx, leader, command)
		return err
	})
	return index, err
}

// Sync returns the catalogue with every change that was acknowledged, on any node, before the call.
func (n *Node) Sync(ctx context.Context) (*catalog.State, error) {
	err := n.Commit(ctx, nil)
	return n.Catalog(), err
}

// Unchanged is what a function given to Update returns if there is nothing to do.
var Unchanged = errors.New("unchanged") //nolint:staticcheck // it is no error, like filepath.SkipDir

// Update changes the catalogue atomically. It calls change with the next revision, and again if another
// change came first.
func (n *Node) Update(ctx context.Context, change func(*catalog.State) error) error {
	current, err := n.Sync(ctx)
	for name := rand.Text(); err == nil && !slices.Contains(current.Changes, name); current = n.Catalog() {
		next := current.Next(name)
		if err := change(next); errors.Is(err, Unchanged) {
			return nil
		} else if err != nil {
			return err
		}
		if !slices.Equal(next.Members, current.Members) {
			next.RosterRevision = next.Revision
		}
		var command []byte
		if command, err = next.Command(); err == nil {
			err = n.Commit(ctx, command)
		}
	}
	return err
}
