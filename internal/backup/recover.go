package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/shard"
)

// Recovery says what to recover.
type Recovery struct {
	From         []string // the data directories of stopped nodes
	Data         string
	AllowMissing bool // a shard of which no copy survives starts empty
}

// Report says where a recovered directory came from, and what it may lack.
type Report struct {
	Result
	Sources []Source `json:"sources"`
	Repairs []Repair `json:"repairs"`
}

// Source is the copy that a shard was made from. What the cluster acknowledged after LastWrite is lost.
type Source struct {
	Shard     int    `json:"shard"`
	From      string `json:"from,omitempty"`
	LastWrite int64  `json:"last_write,omitempty"` // Unix milliseconds
}

type survivor struct {
	*shard.Remains
	dir  string
	lock io.Closer
}

// Recover makes a new directory from the most advanced copy of each group, and makes the copies fit together.
// It only reads the survivors. After an error the new directory is as it was.
func Recover(ctx context.Context, r Recovery, progress Progress) (report Report, err error) {
	var survivors []survivor
	defer func() {
		for _, s := range survivors {
			err = errors.Join(err, s.Close(), s.lock.Close())
		}
	}()
	for _, dir := range r.From {
		s, err := openSurvivor(dir)
		if err != nil {
			return report, err
		}
		survivors = append(survivors, s)
	}
	report.Result, err = build(r.Data, func(t *target) (*catalog.State, error) {
		state, err := t.recoverCatalog(ctx, survivors)
		if err != nil {
			return nil, err
		}
		if err := checkSurvivors(state, survivors, r.AllowMissing); err != nil {
			return nil, err
		}
		m := &mender{state: state, repairs: []Repair{}}
		for id := range state.Shards {
			s := mended{Ledger: ledger.New()}
			from, replica := best(survivors, uint32(id))
			if replica == nil {
				m.note(Repair{Kind: MissingShard, Shard: id}, "no copy of shard %d survives: all its grains, events and messages are lost", id)
			}
			if s.db, err = revive(ctx, t, uint32(id), replica, s.Ledger); err != nil {
				return nil, fmt.Errorf("shard %d of %s: %w", id, from, err)
			}
			m.shards = append(m.shards, s)
			report.Sources = append(report.Sources, Source{Shard: id, From: from, LastWrite: s.View(nil, nil)})
			progress(int64(id+1), int64(len(state.Shards)))
		}
		err = m.mend()
		report.Repairs = m.repairs
		return state, err
	})
	return report, err
}

func openSurvivor(dir string) (s survivor, err error) {
	if err := engine.CheckFormat(vfs.Default, dir); err != nil {
		return s, fmt.Errorf("%s is no data directory to recover from: %w", dir, err)
	}
	if s.lock, err = engine.LockDir(vfs.Default, dir); err != nil {
		return s, fmt.Errorf("%w: stop its node, and name each directory once", err)
	}
	if s.Remains, err = shard.OpenRemains(hostConfig(dir)); err != nil {
		return s, errors.Join(err, s.lock.Close())
	}
	s.dir = dir
	return s, nil
}

// best returns the most advanced copy of a group, or nil.
func best(survivors []survivor, group uint32) (dir string, found *shard.Remnant) {
	for _, s := range survivors {
		r := s.Replicas[group]
		if r != nil && (found == nil || cmp.Or(cmp.Compare(r.LastTerm, found.LastTerm), cmp.Compare(r.LastIndex, found.LastIndex)) > 0) {
			dir, found = s.dir, r
		}
	}
	return dir, found
}

func (t *target) recoverCatalog(ctx context.Context, survivors []survivor) (*catalog.State, error) {
	from, replica := best(survivors, cluster.Control)
	machine := &catalog.Machine{Changed: func() {}}
	if _, err := revive(ctx, t, cluster.Control, replica, machine); err != nil {
		return nil, fmt.Errorf("the catalogue of %s: %w", from, err)
	}
	if machine.Current().Revision == 0 {
		return nil, errors.New("no survivor has a copy of the catalogue: restore a backup instead")
	}
	return machine.Current().State, nil
}

func checkSurvivors(state *catalog.State, survivors []survivor, allowMissing bool) error {
	for _, s := range survivors {
		if state.Member(s.ID) == nil {
			newest, _ := best(survivors, cluster.Control)
			return fmt.Errorf("%s is no member of the cluster of %s: leave one of them out", s.dir, newest)
		}
	}
	var missing []int
	for id := range state.Shards {
		if _, replica := best(survivors, uint32(id)); replica == nil {
			missing = append(missing, id)
		}
	}
	if missing != nil && !allowMissing {
		return fmt.Errorf("no survivor has a copy of shards %v: name more survivors, restore a backup, or give their data up with --allow-missing-shards", missing)
	}
	return nil
}

// revive copies a replica's state into the target and replays its log there. With no replica the group is empty.
func revive[R any](ctx context.Context, t *target, group uint32, from *shard.Remnant, m shard.Machine[R]) (*pebble.DB, error) {
	seed, err := t.seed(group)
	if err != nil {
		return nil, err
	}
	if from == nil {
		from = new(shard.Remnant)
	} else if walkErr := keys.Walk(from.State, shard.MachineKeys(), func(key, value []byte) bool {
		err = cmp.Or(ctx.Err(), seed.Add(key, value))
		return err == nil
	}); walkErr != nil || err != nil {
		return nil, errors.Join(walkErr, err)
	}
	db, err := seed.DB()
	if err != nil {
		return nil, err
	}
	return db, shard.Replay(from, db, m)
}
