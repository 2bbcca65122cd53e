package shard

import (
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"time"

	"github.com/hashicorp/raft"
)

// appendBytes bounds one message of entries, unless a single entry is larger.
// Raft counts only entries.
const appendBytes = 4 << 20

// transport is the raft.Transport of one node. It makes the calls; those that
// arrive come through Shard.serve.
type transport struct {
	*raft.NetworkTransport
	snapshots *raft.NetworkTransport
	node      *node
	logger    *slog.Logger
	incoming  chan raft.RPC
	started   chan struct{} // closed once node.raft is set
}

// Without this, Raft silently does without pre-vote.
var _ raft.WithPreVote = (*transport)(nil)

func newTransport(n *node, h *Host, shard uint32, logger *slog.Logger) *transport {
	dialer := func(kind byte) *raft.NetworkTransport {
		dial := func(to NodeID) (net.Conn, error) { return h.dial(n.ctx, kind, shard, to) }
		return newStreams(n.ctx, h.id, dial).transport(logger)
	}
	return &transport{dialer(kindCalls), dialer(kindSnapshot), n, logger, make(chan raft.RPC), make(chan struct{})}
}

func (t *transport) Consumer() <-chan raft.RPC { return t.incoming }

// SetHeartbeatHandler declines Raft's fast path. It raises the term outside the
// main loop, and a deposed leader then stores a proposal under its successor's
// term (hashicorp/raft#695).
func (t *transport) SetHeartbeatHandler(func(raft.RPC)) {}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0 && req.LeaderCommitIndex == 0
}

func (t *transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	to := NodeID(id)
	if isHeartbeat(req) {
		return t.heartbeat(to, req, resp)
	}
	part, rest := *req, req.Entries
	for {
		count := 0
		for size := 0; count < len(rest) && size < appendBytes; count++ {
			size += len(rest[count].Data)
		}
		part.Entries, rest = rest[:count], rest[count:]
		// Raft lets a follower commit up to the end of its own log. Past what
		// this message vouches for, that may be a deposed leader's tail.
		end := part.PrevLogEntry + uint64(count)
		part.LeaderCommitIndex = min(req.LeaderCommitIndex, end)
		if err := t.append(to, &part, resp); err != nil {
			t.awaitReturn(to, req.Term)
			return err
		}
		if !resp.Success || len(rest) == 0 {
			return nil
		}
		part.PrevLogEntry, part.PrevLogTerm = end, part.Entries[count-1].Term
	}
}

func (t *transport) append(to NodeID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	*resp = raft.AppendEntriesResponse{}
	if err := t.NetworkTransport.AppendEntries(raft.ServerID(to), raft.ServerAddress(to), req, resp); err != nil {
		return err
	}
	t.node.followers.update(to, req.Term, func(f *follower) {
		f.heard = time.Now()
		if resp.Success {
			f.match = max(f.match, req.PrevLogEntry+uint64(len(req.Entries)))
		} else {
			f.match = 0
		}
	})
	return nil
}

// heartbeat also logs when a follower stays away or comes back. A new one takes a moment to open its replica.
func (t *transport) heartbeat(to NodeID, req *raft.AppendEntriesRequest, resp *raft.AppendEntriesResponse) error {
	err := redial(func() error { return t.append(to, req, resp) })
	changed := false
	t.node.followers.update(to, req.Term, func(f *follower) {
		if err == nil {
			f.failing = time.Time{}
		} else if f.failing.IsZero() {
			f.failing = time.Now()
		}
		away := err != nil && time.Since(f.failing) >= absentAfter
		changed, f.reported = f.reported != away, away
	})
	if changed && err == nil {
		t.logger.Info("a replica is reachable again", "node", to)
	} else if changed && t.node.ctx.Err() == nil {
		t.logger.Warn("cannot reach a replica", "node", to, "error", err)
	}
	return err
}

// awaitReturn holds a failed call until the follower answers a heartbeat. Raft
// doubles its pause with each failure, and would keep a follower that has come
// back waiting for up to ten seconds.
func (t *transport) awaitReturn(id NodeID, term uint64) {
	<-t.started
	n, since := t.node, time.Now()
	for {
		progressed := n.followers.progressed.Next()
		lead := n.leadership()
		if lead == nil || n.raft.CurrentTerm() != term || !n.isMember(id) || n.followers.get(id).heard.After(since) {
			return
		}
		select {
		case <-progressed:
		case <-lead.ctx.Done():
		}
	}
}

func (t *transport) InstallSnapshot(id raft.ServerID, address raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, data io.Reader) (err error) {
	to, image := NodeID(id), data.(*image)
	defer func() {
		image.Close() // before any wait, as it pins old versions of the state
		if err != nil {
			t.awaitReturn(to, req.Term)
		}
	}()
	t.node.followers.update(to, req.Term, func(f *follower) { f.snapshot = req.LastLogIndex })
	// Measuring the image reads every key, so first see that someone is there.
	probe := &raft.AppendEntriesRequest{RPCHeader: req.RPCHeader, Term: req.Term}
	if err := t.heartbeat(to, probe, &raft.AppendEntriesResponse{}); err != nil {
		return err
	}
	if req.Size, err = image.start(t.node.ctx); err != nil {
		return err
	}
	t.logger.Info("sending a snapshot", "node", to, "index", req.LastLogIndex, "bytes", req.Size)
	if err = t.snapshots.InstallSnapshot(id, address, req, resp, image); err != nil && t.node.ctx.Err() == nil {
		t.logger.Warn("cannot send a snapshot", "node", to, "error", err)
	}
	return err
}

func (t *transport) RequestVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestVoteRequest, resp *raft.RequestVoteResponse) error {
	return redial(func() error { return t.NetworkTransport.RequestVote(id, address, req, resp) })
}

func (t *transport) RequestPreVote(id raft.ServerID, address raft.ServerAddress, req *raft.RequestPreVoteRequest, resp *raft.RequestPreVoteResponse) error {
	return redial(func() error { return t.NetworkTransport.RequestPreVote(id, address, req, resp) })
}

// redial repeats a call until it has had a new connection. Those in the pool
// are dead if the peer has restarted, and a lost vote costs a whole election.
func redial(call func() error) (err error) {
	for range pooledConns + 1 {
		var op *net.OpError
		if err = call(); err == nil || os.IsTimeout(err) || errors.As(err, &op) && op.Op == "dial" {
			break
		}
	}
	return err
}
