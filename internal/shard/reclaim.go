package shard

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/internal/space"
	"github.com/grainmill/grainmill/internal/store"
)

// The pause between two looks for space to give back doubles while they find none, because each costs a
// flush. A busy shard flushes, trims and compacts anyway. While space is short there is no such thrift.
const (
	firstReclaimPause  = time.Second
	lastReclaimPause   = time.Minute
	busyBytesPerSecond = 256 << 10
)

// reclaimWhenQuiet gives back the disk space of deleted state, and of the log, for as long as n runs.
func (s *Shard[R]) reclaimWhenQuiet(n *node) {
	var weighed, reclaimed int64 = 0, -1 // the weight applied at the last look, and at the last flush
	for pause, waited := firstReclaimPause, time.Duration(0); ; {
		select {
		case <-n.ctx.Done():
			return
		case <-time.After(firstReclaimPause):
		}
		short := s.host.Disk.Level() > space.Ample
		if waited += firstReclaimPause; waited < pause && !short {
			continue
		}
		weight := s.fsm.weight.Load()
		busy := !short && float64(weight-weighed) > busyBytesPerSecond*waited.Seconds()
		if weighed, waited = weight, 0; busy {
			pause = firstReclaimPause
		} else if weight != reclaimed {
			worth, err := s.reclaim(n, short)
			if err != nil && n.ctx.Err() == nil {
				s.host.store.Stop(fmt.Errorf("%s: reclaim space: %w", Name(s.id), err))
			}
			if reclaimed, pause = weight, min(2*pause, lastReclaimPause); worth {
				pause = firstReclaimPause
			}
		}
	}
}

func (s *Shard[R]) reclaim(n *node, short bool) (worth bool, _ error) {
	if err := s.trim(n); err != nil {
		return false, err
	}
	if _, err := store.Reclaim(n.ctx, s.host.logs, short, s.host.Disk.Free); err != nil {
		return false, err
	}
	return store.Reclaim(n.ctx, s.db, short, s.host.Disk.Free)
}
