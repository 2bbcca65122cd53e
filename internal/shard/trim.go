package shard

import (
	"encoding/binary"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
)

// catchUpTrims is how many times Config.TrimBytes a leader keeps at least for a
// follower that is reachable but behind.
const catchUpTrims = 16

// trimChecks is how often in Config.TrimBytes a shard looks whether its state has flushed by itself.
const trimChecks = 32

// trimWhenDue trims the log, off the commit path, for as long as n runs.
func (s *Shard[R]) trimWhenDue(n *node) {
	for {
		select {
		case <-n.ctx.Done():
			return
		case <-s.fsm.trimDue:
			if err := s.trimFlushed(n); err != nil {
				s.host.store.Stop(fmt.Errorf("%s: trim log: %w", Name(s.id), err))
			}
		}
	}
}

// trimFlushed trims as far as the state has flushed by itself, unless that leaves too much to replay.
func (s *Shard[R]) trimFlushed(n *node) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: keyApplied, UpperBound: keyConfiguration, OnlyReadGuaranteedDurable: true})
	if err != nil {
		return err
	}
	var flushed uint64
	if it.First() {
		flushed = binary.BigEndian.Uint64(it.Value())
	}
	if err := it.Close(); err != nil {
		return err
	}
	if max(flushed, 1) < s.log.back(s.fsm.applied.Load(), s.host.config.TrimBytes) {
		return s.trim(n)
	}
	return s.log.dropBefore(s.oldestNeeded(n, flushed))
}

// trim flushes the state, which is all that a snapshot takes, and drops the
// entries that neither a restart nor a follower needs. Raft is not told: it
// sends a snapshot whenever it misses an entry.
func (s *Shard[R]) trim(n *node) error {
	applied := s.fsm.applied.Load()
	if applied == 0 {
		return nil
	}
	if err := s.db.Flush(); err != nil {
		return err
	}
	return s.log.dropBefore(s.oldestNeeded(n, applied))
}

func (s *Shard[R]) oldestNeeded(n *node, applied uint64) uint64 {
	members := n.members()
	if len(members) <= 1 {
		return applied
	}
	// Any replica may lead next, and should not owe the others a snapshot.
	trimBytes := s.host.config.TrimBytes
	keep := s.log.back(applied, trimBytes)
	if slowest := n.followers.slowest(members); slowest < keep {
		// A follower that loses its place during one snapshot would lose it
		// during the next. Wait for it until the log costs more than the state.
		limit := max(catchUpTrims*trimBytes, 2*int64(s.db.Metrics().DiskSpaceUsage()))
		keep = max(slowest, s.log.back(applied, limit))
	}
	return keep
}
