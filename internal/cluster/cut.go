package cluster

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"golang.org/x/sync/errgroup"

	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/archive/part"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
)

const (
	// freezeLimit is how long a leader holds proposals back for a coordinator that does not say to go on.
	freezeLimit = 3 * time.Second
	cutAttempts = 8
)

// Cut is the state of the catalogue and of every shard at one moment.
//
// No order of independent snapshots would do: a message between two shards is lost if the receiver is copied
// first, and doubled if the sender is. So every leader holds its proposals back and pins its state, and only
// when all have done so does any go on. Each then proves, through its log, that nothing committed meanwhile.
// A pin lasts as long as the call that made it, and so ends with its coordinator.
type Cut struct {
	Time   time.Time
	Shards uint32
	Bytes  int64 // the sum of the parts' sizes

	node    *Node
	pins    []remotePin
	release func()
}

type remotePin struct {
	pinName
	holder shard.NodeID
}

type pinName struct {
	Cut         string
	Group       uint32
	Coordinator shard.NodeID
}

type cutMethods struct {
	pin     *peer.Stream[pinName, none]
	thaw    *peer.Method[pinName, int64]
	readPin *peer.Stream[pinName, archive.Part]
	held    sync.Map // *shard.Pin by pinName
}

func (n *Node) defineCutMethods() {
	n.cuts.pin = peer.NewStream(n.Mesh, "pin", n.servePin)
	n.cuts.thaw = peer.NewMethod(n.Mesh, "thaw", n.serveThaw)
	n.cuts.readPin = peer.NewStream(n.Mesh, "read-pin", n.serveReadPin)
}

// Cut makes a cut that lasts until Close, or until ctx ends.
func (n *Node) Cut(ctx context.Context) (*Cut, error) {
	state, err := n.Sync(ctx)
	if err != nil {
		return nil, err
	}
	groups := []uint32{Control}
	for id := range state.Shards {
		groups = append(groups, uint32(id))
	}
	for attempt := 1; ; attempt++ {
		c := &Cut{node: n, Shards: uint32(len(state.Shards)), pins: make([]remotePin, len(groups))}
		if err := c.findLeaders(ctx, groups); err != nil {
			return nil, err
		}
		if err = c.freeze(ctx); err == nil {
			err = c.thaw(ctx)
		}
		if err == nil {
			return c, nil
		}
		if c.Close(); !errors.Is(err, fault.ErrMoved) {
			return nil, err
		} else if attempt == cutAttempts {
			return nil, fault.Unavailable.Errorf("the shards did not hold still in %d attempts: see `grainmill cluster status`", attempt)
		}
		select {
		case <-time.After(time.Duration(attempt) * 100 * time.Millisecond):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// findLeaders waits out elections while nothing is frozen.
func (c *Cut) findLeaders(ctx context.Context, groups []uint32) error {
	n, name := c.node, rand.Text()
	asking, ctx := errgroup.WithContext(ctx)
	for i, id := range groups {
		asking.Go(func() error {
			return n.Route(ctx, id, func(leader shard.NodeID) error {
				c.pins[i] = remotePin{pinName{name, id, n.self.ID}, leader}
				_, err := n.members.Call(ctx, leader, id)
				return err
			})
		})
	}
	return asking.Wait()
}

func (c *Cut) freeze(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	var calls sync.WaitGroup
	c.release = func() { cancel(); calls.Wait() }
	outcomes := make(chan error, 2*len(c.pins))
	for _, p := range c.pins {
		calls.Go(func() {
			outcomes <- c.node.cuts.pin.Call(ctx, p.holder, p.pinName, func(context.Context, none) error {
				outcomes <- nil
				return nil
			})
		})
	}
	late := time.After(freezeLimit)
	for range c.pins {
		select {
		case err := <-outcomes:
			if err != nil {
				return err
			}
		case <-late:
			return fault.ErrMoved
		}
	}
	c.Time = time.Now()
	return nil
}

func (c *Cut) thaw(ctx context.Context) error {
	sizes := make([]int64, len(c.pins))
	asking, ctx := errgroup.WithContext(ctx)
	for i, p := range c.pins {
		asking.Go(func() (err error) {
			sizes[i], err = c.node.cuts.thaw.Call(ctx, p.holder, p.pinName)
			return err
		})
	}
	err := asking.Wait()
	for _, size := range sizes {
		c.Bytes += size
	}
	return err
}

// Read gives send the parts of the catalogue, and then those of each shard.
func (c *Cut) Read(ctx context.Context, send peer.Send[archive.Part]) error {
	for _, p := range c.pins {
		if err := c.node.cuts.readPin.Call(ctx, p.holder, p.pinName, send); errors.Is(err, fault.ErrMoved) {
			return fault.Unavailable.Errorf("node %s stopped sending %s: back up again", p.holder, shard.Name(p.Group))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// Close lets go of the pins.
func (c *Cut) Close() { c.release() }

// servePin answers once the group is pinned, and ends only with an error.
func (n *Node) servePin(ctx context.Context, name pinName, send peer.Send[none]) error {
	ctx, cancel := notify.Both(ctx, n.life)
	defer cancel()
	if name.Coordinator != n.self.ID {
		ctx, cancel = n.Mesh.While(ctx, name.Coordinator)
		defer cancel()
	}
	g := n.led(name.Group)
	if g == nil {
		return fault.ErrMoved
	}
	pin, err := g.Freeze(ctx, freezeLimit)
	if err != nil {
		return fault.ErrMoved
	}
	n.cuts.held.Store(name, pin)
	defer n.cuts.held.Delete(name)
	if send(ctx, none{}) == nil {
		<-ctx.Done()
	}
	return fault.ErrMoved
}

func (n *Node) pinNamed(name pinName) *shard.Pin {
	held, _ := n.cuts.held.Load(name)
	pin, _ := held.(*shard.Pin)
	return pin
}

func (n *Node) serveThaw(ctx context.Context, name pinName) (size int64, _ error) {
	pin := n.pinNamed(name)
	if pin == nil || pin.Thaw(ctx) != nil {
		return 0, fault.ErrMoved
	}
	err := n.readPin(ctx, name, func(ctx context.Context, db pebble.Reader) (err error) {
		size, err = part.Measure(ctx, db, shard.MachineKeys())
		return err
	})
	return size, err
}

func (n *Node) serveReadPin(ctx context.Context, name pinName, send peer.Send[archive.Part]) error {
	return n.readPin(ctx, name, func(ctx context.Context, db pebble.Reader) error {
		return part.Pack(db, shard.MachineKeys(), name.Group, func(p archive.Part) error { return send(ctx, p) })
	})
}

func (n *Node) readPin(ctx context.Context, name pinName, read func(context.Context, pebble.Reader) error) error {
	pin := n.pinNamed(name)
	if pin == nil {
		return fault.ErrMoved
	}
	err := pin.Read(ctx, read)
	if errors.Is(err, shard.ErrClosed) {
		return fault.ErrMoved
	}
	return err
}
