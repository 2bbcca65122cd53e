package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/shard"
)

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
