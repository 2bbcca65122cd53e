package shard

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/grainmill/grainmill/internal/space"
)

// errNoSpace leaves a follower behind, where a failed write would stop it at every start.
var errNoSpace = errors.New("the follower's disk is full")

func (s *Shard[R]) accept(c net.Conn) {
	c = newConn(s.ctx, c, 0)
	select {
	case s.inbound.accepted <- c:
	case <-s.ctx.Done():
	}
}

// serve answers other nodes' calls until the shard closes. A connection carries
// one call at a time, which bounds the goroutines.
func (s *Shard[R]) serve() {
	calls := s.inbound.transport(s.logger).Consumer()
	for {
		select {
		case call := <-calls:
			s.workers.Go(func() { call.Respond(s.answer(call)) })
		case <-s.ctx.Done():
			return
		}
	}
}

func (s *Shard[R]) answer(call raft.RPC) (any, error) {
	n := s.node.Load()
	switch req := call.Command.(type) {
	case *raft.InstallSnapshotRequest:
		resp, err := s.install(req, call.Reader)
		// What is left unread would be taken for the next call.
		_, _ = io.Copy(io.Discard, call.Reader)
		return resp, err
	case *raft.AppendEntriesRequest:
		if isHeartbeat(req) {
			return n.answerHeartbeat(req, s.host.config.ElectionTimeout/5)
		}
		if len(req.Entries) > 0 && s.host.Disk.Level() == space.Exhausted {
			return nil, errNoSpace
		}
		s.skipTrimmed(req)
	}
	return n.deliver(call.Command)
}

// deliver passes a call to Raft's main loop and waits for the answer.
func (n *node) deliver(command any) (any, error) {
	return n.deliverBefore(nil, command)
}

// deliverBefore returns nil, nil if the main loop is busy until the deadline.
func (n *node) deliverBefore(deadline <-chan time.Time, command any) (any, error) {
	answer := make(chan raft.RPCResponse, 1)
	select {
	case n.transport.incoming <- raft.RPC{Command: command, RespChan: answer}:
		a := <-answer
		return a.Response, a.Error
	case <-deadline:
		return nil, nil
	case <-n.ctx.Done():
		return nil, context.Cause(n.ctx)
	}
}

// answerHeartbeat keeps a slow disk here from deposing the leader. If the main
// loop is busy, it answers a heartbeat of the current term itself. Unlike Raft's
// fast path it changes nothing, and no read relies on its answer.
func (n *node) answerHeartbeat(req *raft.AppendEntriesRequest, patience time.Duration) (any, error) {
	if resp, err := n.deliverBefore(time.After(patience), req); resp != nil || err != nil {
		return resp, err
	}
	if req.Term != n.raft.CurrentTerm() {
		return n.deliver(req)
	}
	return &raft.AppendEntriesResponse{RPCHeader: n.header(), Term: req.Term, LastLog: n.raft.LastIndex(), Success: true}, nil
}

// skipTrimmed moves the start of a request up to the first entry of the log.
// What lies before is committed, so it agrees with any current leader, but Raft
// would fail to look it up and send the leader ever further back.
func (s *Shard[R]) skipTrimmed(req *raft.AppendEntriesRequest) {
	first, _ := s.log.bounds()
	var entry raft.Log
	if first == 1 || req.PrevLogEntry >= first || s.log.GetLog(first, &entry) != nil {
		return
	}
	req.Entries = req.Entries[min(first-req.PrevLogEntry, uint64(len(req.Entries))):]
	req.PrevLogEntry, req.PrevLogTerm = first, entry.Term
}
