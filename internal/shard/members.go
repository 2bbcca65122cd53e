package shard

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// Member is a node that holds a replica. One that is catching up has no vote.
type Member struct {
	ID    NodeID
	Voter bool
}

// soleVoterConfiguration returns, in Raft's encoding, the members of a shard that one node holds.
func soleVoterConfiguration(id NodeID) []byte {
	return raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: raft.ServerID(id), Address: raft.ServerAddress(id)}}})
}

// Status says how far a replica has got.
type Status struct {
	// FirstIndex and LastIndex bound its log. LastTerm is the last entry's term.
	FirstIndex, LastIndex, LastTerm uint64
	// Applied is the last entry whose writes are in DB.
	Applied uint64
}

// Status describes this replica. The shard must be open.
func (s *Shard[R]) Status() Status {
	status := Status{Applied: s.fsm.applied.Load()}
	status.FirstIndex, status.LastIndex = s.log.bounds()
	var last raft.Log
	if s.log.GetLog(status.LastIndex, &last) == nil {
		status.LastTerm = last.Term
	}
	return status
}

// Leader returns the node that this one believes to lead, or "" if it knows of
// none, and a channel that is closed when the answer may have changed.
func (s *Shard[R]) Leader() (NodeID, <-chan struct{}) {
	changed := s.changed.Next()
	_, id := s.node.Load().raft.LeaderWithID()
	return NodeID(id), changed
}

// Members returns the latest members that this replica knows of. The last change
// may not have committed yet.
func (s *Shard[R]) Members() []Member { return s.node.Load().members() }

func (n *node) members() []Member {
	servers := n.raft.GetConfiguration().Configuration().Servers
	members := make([]Member, len(servers))
	for i, server := range servers {
		members[i] = Member{ID: NodeID(server.ID), Voter: server.Suffrage == raft.Voter}
	}
	return members
}

func (n *node) isMember(id NodeID) bool {
	return slices.ContainsFunc(n.members(), func(m Member) bool { return m.ID == id })
}

func (n *node) isVoter(id NodeID) bool { return slices.Contains(n.members(), Member{id, true}) }

func (n *node) soleVoter() bool {
	voters := slices.DeleteFunc(n.members(), func(m Member) bool { return !m.Voter })
	return len(voters) == 1 && voters[0].ID == n.id
}

// AddVoter gives a replica to a node, which must open the shard with Join. The
// node gets its vote only once it has caught up. After an error it may be left
// as a member without one: call AddVoter again, or RemoveMember.
func (s *Shard[R]) AddVoter(ctx context.Context, id NodeID) error {
	if !id.Valid() {
		return fmt.Errorf("%q is not a node id", id)
	}
	n := s.node.Load()
	server, address := raft.ServerID(id), raft.ServerAddress(id)
	// This leaves an existing voter its vote.
	if err := n.await(ctx, func() error { return n.raft.AddNonvoter(server, address, 0, 0).Error() }); err != nil || n.isVoter(id) {
		return err
	}
	if err := s.catchUp(ctx, n, id); err != nil {
		return err
	}
	return n.await(ctx, func() error { return n.raft.AddVoter(server, address, 0, 0).Error() })
}

// RemoveMember takes a node, alive or dead, out of the shard. A leader may remove
// itself, but TransferLeadership first spares the wait for an election.
func (s *Shard[R]) RemoveMember(ctx context.Context, id NodeID) error {
	n := s.node.Load()
	if id == n.id && n.soleVoter() {
		return errors.New("a shard's only voter cannot be removed")
	}
	return n.await(ctx, func() error { return n.raft.RemoveServer(raft.ServerID(id), 0, 0).Error() })
}

// catchUp waits until a follower is so close that it soon has any new entry.
func (s *Shard[R]) catchUp(ctx context.Context, n *node, id NodeID) error {
	for {
		start := time.Now()
		if err := n.awaitMatch(ctx, id, s.log.last()); err != nil {
			return err
		}
		if time.Since(start) < s.host.config.ElectionTimeout/2 {
			return nil
		}
	}
}

func (n *node) awaitMatch(ctx context.Context, id NodeID, index uint64) error {
	for {
		progressed := n.followers.progressed.Next()
		lead := n.leadership()
		switch {
		case lead == nil:
			return ErrNotLeader
		case !n.isMember(id):
			return fmt.Errorf("node %s is no member", id)
		case n.followers.get(id).match >= index:
			return nil
		}
		select {
		case <-progressed:
		case <-lead.ctx.Done():
			return context.Cause(lead.ctx)
		case <-ctx.Done():
			return fmt.Errorf("node %s has not caught up: %w", id, ctx.Err())
		}
	}
}

// TransferLeadership hands the shard to another voter, and returns once that one
// leads. Proposals wait during the handover, for at most the election timeout.
//
// Raft's own transfer is never used: two attempts on a hung follower leave it
// refusing all work, in later terms too (hashicorp/raft#696).
func (s *Shard[R]) TransferLeadership(ctx context.Context, to NodeID) error {
	n := s.node.Load()
	lead := n.leadership()
	if lead == nil {
		return ErrNotLeader
	}
	if to == n.id {
		return nil
	}
	if !n.isVoter(to) {
		return fmt.Errorf("node %s is no voter", to)
	}
	if err := s.catchUp(ctx, n, to); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, s.host.config.ElectionTimeout)
	defer cancel()
	if err := n.handOver(ctx, lead, to); err != nil {
		return fmt.Errorf("hand over to %s: %w", to, err)
	}
	for {
		leader, changed := s.Leader()
		if leader == to {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("node %s has not taken over: %w", to, ctx.Err())
		}
	}
}

// handOver holds proposals back, lets those under way finish, and has the
// follower call an election, which it wins because its log is complete.
func (n *node) handOver(ctx context.Context, lead *leadership, to NodeID) error {
	n.gate.Lock()
	defer n.gate.Unlock()
	if err := n.await(ctx, func() error { return n.raft.Apply(nil, 0).Error() }); err != nil {
		return err
	}
	if err := n.awaitMatch(ctx, to, n.raft.LastIndex()); err != nil {
		return err
	}
	if err := n.await(ctx, func() error {
		request := &raft.TimeoutNowRequest{RPCHeader: n.header()}
		return n.transport.TimeoutNow(raft.ServerID(to), raft.ServerAddress(to), request, &raft.TimeoutNowResponse{})
	}); err != nil {
		return err
	}
	select {
	case <-lead.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
