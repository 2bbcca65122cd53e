package shard

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"
)

// Report is how a replica is doing.
type Report struct {
	Status
	ID               uint32
	Term, Committed  uint64
	Leads, HasLeader bool
	State            *pebble.Metrics
}

// Report describes the open replicas, and the database of their logs. The host must be open.
func (h *Host) Report() (reports []Report, logs *pebble.Metrics) {
	h.mu.Lock()
	replicas := slices.Collect(maps.Values(h.replicas))
	h.mu.Unlock()
	for _, r := range replicas {
		if report, open := r.report(); open {
			reports = append(reports, report)
		}
	}
	return reports, h.logs.Metrics()
}

func (s *Shard[R]) report() (_ Report, open bool) {
	s.reporting.Lock()
	defer s.reporting.Unlock()
	if s.ctx.Err() != nil {
		return Report{}, false
	}
	n := s.node.Load()
	leader, _ := s.Leader()
	return Report{
		Status: s.Status(), ID: s.id, Term: n.raft.CurrentTerm(), Committed: n.raft.CommitIndex(),
		Leads: leader == n.id, HasLeader: leader != "", State: s.db.Metrics(),
	}, true
}
