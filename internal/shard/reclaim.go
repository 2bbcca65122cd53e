package shard

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/internal/store"
)

// The pause between two looks for space to give back doubles while they find none, because each costs a
// flush. A busy shard flushes, trims and compacts anyway.
const (
	firstReclaimPause  = time.Second
	lastReclaimPause   = time.Minute
	busyBytesPerSecond = 256 << 10
)

// reclaimWhenQuiet gives back the disk space of deleted state, and of the log, for as long as n runs.
func (s *Shard[R]) reclaimWhenQuiet(n *node) {
	var weighed, reclaimed int64 = 0, -1 // the weight applied at the last look, and at the last flush
	for pause := firstReclaimPause; ; {
		select {
		case <-n.ctx.Done():
			return
		case <-time.After(pause):
		}
		weight := s.fsm.weight.Load()
		busy := float64(weight-weighed) > busyBytesPerSecond*pause.Seconds()
		if weighed = weight; busy {
			pause = firstReclaimPause
		} else if weight != reclaimed {
			worth, err := s.reclaim(n)
			if err != nil && n.ctx.Err() == nil {
				s.host.store.Stop(fmt.Errorf("shard %d: reclaim space: %w", s.id, err))
			}
			if reclaimed, pause = weight, min(2*pause, lastReclaimPause); worth {
				pause = firstReclaimPause
			}
		}
	}
}

func (s *Shard[R]) reclaim(n *node) (worth bool, _ error) {
	if err := s.trim(n); err != nil {
		return false, err
	}
	if _, err := store.Reclaim(n.ctx, s.host.logs); err != nil {
		return false, err
	}
	return store.Reclaim(n.ctx, s.db)
}
