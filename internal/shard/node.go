package shard

import (
	"context"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// node is one run of Raft for a shard. Installing a snapshot ends it and starts
// another, because Raft caches what it knows of the log.
type node struct {
	raft      *raft.Raft
	id        NodeID
	transport *transport
	followers followers

	ctx     context.Context
	cancel  context.CancelCauseFunc
	workers sync.WaitGroup
	// gate is shared by proposals as they enter Raft. A handover takes it alone.
	gate    sync.RWMutex
	freezer freezer

	mu   sync.Mutex
	lead *leadership // nil unless leading
}

// leadership is one unbroken spell as leader.
type leadership struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	ready  chan struct{} // closed once all that committed earlier is applied
}

func (s *Shard[R]) raftConfig() *raft.Config {
	timeout := s.host.config.ElectionTimeout
	c := raft.DefaultConfig()
	c.LocalID = raft.ServerID(s.host.id)
	c.Logger = newRaftLogger(s.logger)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = timeout, timeout, timeout
	// This is how late an idle follower applies, and sets the idle traffic beside heartbeats. Only the catalogue is
	// read from followers.
	if c.CommitTimeout = timeout * 2 / 3; s.id == Catalog {
		c.CommitTimeout = timeout / 5
	}
	c.SnapshotInterval, c.SnapshotThreshold = 24*time.Hour, math.MaxUint64
	c.NoSnapshotRestoreOnStart = true
	c.ShutdownOnRemove = false
	c.NoLegacyTelemetry = true
	return c
}

func (s *Shard[R]) startNode() (err error) {
	n := &node{id: s.host.id}
	n.ctx, n.cancel = context.WithCancelCause(s.ctx)
	n.transport = newTransport(n, s.host, s.id, s.logger)
	n.raft, err = raft.NewRaft(s.raftConfig(), s.fsm, s.log, s.log.stable, snapshotStore{s.db}, n.transport)
	if err != nil {
		n.cancel(err)
		return err
	}
	close(n.transport.started)
	// An observer's filter runs on Raft's own goroutine, so a leadership ends
	// before Raft acts as a follower.
	n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		switch o.Data.(type) {
		case raft.RaftState, raft.LeaderObservation:
			n.trackLeadership()
			s.changed.Fire()
		}
		return false
	}))
	n.trackLeadership()
	s.node.Store(n)
	s.changed.Fire()
	n.workers.Go(func() { s.trimWhenDue(n) })
	n.workers.Go(func() { s.reclaimWhenQuiet(n) })
	if n.soleVoter() {
		// There is no leader to wait for. This fails only if the shard is closing.
		_, _ = n.deliver(&raft.TimeoutNowRequest{RPCHeader: n.header()})
	}
	return nil
}

// stop returns once Raft no longer touches the log or the state.
func (n *node) stop() {
	n.cancel(ErrNotLeader)
	_ = n.raft.Shutdown().Error() // always nil
	n.workers.Wait()
}

func (n *node) trackLeadership() {
	n.mu.Lock()
	defer n.mu.Unlock()
	leading := n.raft.State() == raft.Leader
	switch {
	case !leading && n.lead != nil:
		n.lead.cancel(ErrNotLeader)
		n.lead = nil
	case leading && n.lead == nil:
		lead := &leadership{ready: make(chan struct{})}
		lead.ctx, lead.cancel = context.WithCancelCause(n.ctx)
		n.lead = lead
		n.followers.reset(n.raft.CurrentTerm())
		go func() {
			if _, err := n.propose(lead.ctx, nil); err == nil {
				close(lead.ready)
			}
		}()
	}
}

// leadership returns nil unless this node leads.
func (n *node) leadership() *leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.lead == nil || n.lead.ctx.Err() != nil {
		return nil
	}
	return n.lead
}

func (n *node) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.id), Addr: []byte(n.id)}
}

// raftLogger passes Raft's messages to slog, all as debug: it repeats them many
// times a second while a peer is down.
type raftLogger struct {
	hclog.Logger
	to *slog.Logger
}

func newRaftLogger(to *slog.Logger) raftLogger { return raftLogger{hclog.NewNullLogger(), to} }

func (l raftLogger) Info(msg string, args ...any)  { l.to.Debug(msg, args...) }
func (l raftLogger) Warn(msg string, args ...any)  { l.to.Debug(msg, args...) }
func (l raftLogger) Error(msg string, args ...any) { l.to.Debug(msg, args...) }
