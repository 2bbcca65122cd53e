package shard

import (
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/hashicorp/raft"

	"github.com/grainmill/grainmill/internal/store"
)

// Remains is the directory of a stopped node, open for reading only.
type Remains struct {
	ID       NodeID
	Replicas map[uint32]*Remnant // by shard; empty ones are left out
	host     *Host
}

// Remnant is a stopped replica: a flushed state, and the entries that follow it. Of a shard's remnants, the
// one with the highest LastTerm, and then LastIndex, has every committed command that any of them has.
type Remnant struct {
	Status
	State *pebble.DB
	log   *logStore
}

// OpenRemains opens a node's directory without changing it.
func OpenRemains(c Config) (_ *Remains, err error) {
	c = c.withDefaults()
	h := &Host{config: c}
	h.store = store.Config{FS: c.FS, Logger: c.Logger, MemTableBytes: c.MemTableBytes, Fatal: c.Fatal, ReadOnly: true}
	h.store.Cache = pebble.NewCache(c.CacheBytes)
	defer h.store.Cache.Unref()
	if h.logs, err = store.OpenLog(c.FS.PathJoin(c.Dir, "raft"), h.store); err != nil {
		return nil, err
	}
	r := &Remains{host: h, Replicas: map[uint32]*Remnant{}}
	if err := r.open(); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Remains) open() (err error) {
	h := r.host
	if r.ID, err = loadNodeID(h.logs); err != nil {
		return err
	}
	ids, err := h.Shards()
	if err != nil {
		return err
	}
	for _, id := range ids {
		replica := new(Remnant)
		if replica.State, err = store.OpenState(h.stateDir(id), h.store); err != nil {
			return err
		}
		if err = replica.locate(h, id); err == nil && replica.LastIndex > 0 {
			r.Replicas[id] = replica
		} else if err := errors.Join(err, replica.State.Close()); err != nil {
			return fmt.Errorf("%s: %w", h.stateDir(id), err)
		}
	}
	return nil
}

func (r *Remnant) locate(h *Host, id uint32) (err error) {
	if r.log, err = openLog(h.logs, id, h.config.TrimBytes); err != nil {
		return err
	}
	at, err := readPosition(r.State)
	if err != nil {
		return err
	}
	r.Applied, r.LastIndex, r.LastTerm = at.Index, at.Index, at.Term
	if continues, err := r.log.continues(at); !continues || r.log.last() == 0 {
		return err
	}
	var last raft.Log
	err = r.log.GetLog(r.log.last(), &last)
	r.LastIndex, r.LastTerm = last.Index, last.Term
	return err
}

// Replay applies to a copy of the remnant's state every later command of its log, committed or not. Unlike
// fsm.apply it records neither position nor members, since the copy starts a log of its own.
func Replay[R any](r *Remnant, db *pebble.DB, m Machine[R]) error {
	if err := m.Load(db); err != nil {
		return err
	}
	for index := r.Applied + 1; index <= r.LastIndex; index++ {
		var entry raft.Log
		if err := r.log.GetLog(index, &entry); err != nil {
			return fmt.Errorf("read entry %d: %w", index, err)
		}
		if !isCommand(&entry) {
			continue
		}
		batch := newBatch(db, len(entry.Data)+512)
		result, err := m.Apply(index, entry.Data, batch)
		if err == nil {
			err = batch.Commit(pebble.NoSync)
		}
		if err := errors.Join(err, batch.Close()); err != nil {
			return err
		}
		m.Applied(result)
	}
	return nil
}

// Close releases the directory.
func (r *Remains) Close() error {
	errs := []error{r.host.logs.Close()}
	for _, replica := range r.Replicas {
		errs = append(errs, replica.State.Close())
	}
	return errors.Join(errs...)
}
