// Package shard replicates a state machine with hashicorp/raft and keeps it in Pebble.
//
// A node has one Host, and the Host has a replica of some shards. Only the Raft
// log is synced. A shard's state has no write-ahead log, and records the index
// it has reached in the same batch as each command's writes, so a restart
// replays the log from wherever the last flush got to.
//
// The library elects leaders and replicates entries. Trimming the log,
// installing a snapshot and handing over leadership are done here instead,
// because its own versions can corrupt or wedge a replica: see trim.go,
// restore.go and TransferLeadership.
package shard

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/store"
)

var (
	// ErrNotLeader means that this node does not lead. Nothing was appended.
	ErrNotLeader = errors.New("this node does not lead the shard")
	// ErrUnknown means that the command may or may not commit.
	ErrUnknown = errors.New("outcome unknown")
	// ErrClosed means that the shard is closed. If the command was already
	// under way the error is also ErrUnknown, so test for that first.
	ErrClosed = errors.New("shard closed")
)

// Machine is a shard's state machine. Its methods are called from one goroutine
// at a time. Keys that start with a zero byte are not its own.
type Machine[R any] interface {
	// Load reads in-memory state from db: before the first Apply, and again
	// after a snapshot has replaced the contents of db.
	Load(db *pebble.DB) error
	// Apply stages a command's writes in batch. The writes of all earlier
	// commands are in db. It may keep command but not change it. An error is a
	// storage fault and stops the process.
	Apply(index uint64, command []byte, batch *pebble.Batch) (R, error)
	// Applied says that the batch is in db. The proposer has not yet been told.
	Applied(result R)
}

// IfNew says what Open does with a shard of which the node has never had a replica.
type IfNew uint8

const (
	// Found starts the shard, with this node as its only voter.
	Found IfNew = iota
	// Join makes an empty replica, which waits for the shard's leader to call AddVoter.
	Join
)

// Shard is this node's replica of one shard. It is safe for concurrent use.
type Shard[R any] struct {
	host    *Host
	id      uint32
	logger  *slog.Logger
	db      *pebble.DB
	log     *logStore
	fsm     *fsm[R]
	inbound *streams

	node    atomic.Pointer[node]
	changed notify.Signal // the leader, or node, is another
	reads   chan chan error

	ctx       context.Context // ends with ErrClosed
	cancel    context.CancelCauseFunc
	workers   sync.WaitGroup
	restoring sync.Mutex
	reporting sync.Mutex
	pins      sync.RWMutex // read-locked by each Pin
	closed    func() error
}

// Open opens this node's replica of a shard.
func Open[R any](h *Host, id uint32, m Machine[R], ifNew IfNew) (*Shard[R], error) {
	h.opening.Lock()
	defer h.opening.Unlock()
	if h.ctx.Err() != nil {
		return nil, ErrClosed
	}
	if h.replica(id) != nil {
		return nil, fmt.Errorf("%s is already open", Name(id))
	}
	s := &Shard[R]{host: h, id: id, logger: h.config.Logger.With("shard", Label(id)), reads: make(chan chan error)}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.closed = sync.OnceValue(s.close)
	if err := s.open(m, ifNew); err != nil {
		s.cancel(ErrClosed)
		if s.db != nil {
			err = errors.Join(err, s.db.Close())
		}
		if s.fsm != nil && s.fsm.mark != nil {
			err = errors.Join(err, s.fsm.mark.file.Close())
		}
		return nil, fmt.Errorf("%s: %w", Name(id), err)
	}
	s.inbound = newStreams(s.ctx, h.id, nil)
	s.workers.Go(s.serve)
	s.workers.Go(s.batchReads)
	h.register(id, s)
	return s, nil
}

func (s *Shard[R]) open(m Machine[R], ifNew IfNew) (err error) {
	h := s.host
	known, err := h.prepare(s.id)
	if err != nil {
		return err
	}
	if s.db, err = store.OpenState(h.stateDir(s.id), h.store); err != nil {
		return err
	}
	if s.log, err = openLog(h.logs, s.id, h.config.TrimBytes); err != nil {
		return err
	}
	s.fsm = &fsm[R]{db: s.db, machine: m, log: s.log, stop: h.store.Stop, trimBytes: h.config.TrimBytes, trimDue: make(chan struct{}, 1)}
	if err := s.fsm.load(); err != nil {
		return err
	}
	if !known && s.fsm.applied.Load() > 0 {
		return fmt.Errorf("%s has state, but its Raft log is missing", h.stateDir(s.id))
	}
	if err := s.log.align(s.db); err != nil {
		return fmt.Errorf("%s: %w", h.stateDir(s.id), err)
	}
	if s.fsm.mark, err = h.openMark(s.id, s.log.last()); err != nil {
		return err
	}
	if !known && ifNew == Found {
		err = s.log.appendSoleVoter(h.id)
	} else {
		err = s.log.stable.Set(keyReplica, []byte(replicaLive))
	}
	if err != nil {
		return err
	}
	return s.startNode()
}

// DB returns the shard's state, for reading. It is the same database until
// Close: a snapshot replaces its contents atomically, and iterators and Pebble
// snapshots keep their view. Close those before the shard.
func (s *Shard[R]) DB() *pebble.DB { return s.db }

// Close stops the replica and flushes its state, so that a restart replays little.
func (s *Shard[R]) Close() error { return s.closed() }

func (s *Shard[R]) close() error {
	s.reporting.Lock()
	s.cancel(ErrClosed)
	s.reporting.Unlock()
	s.workers.Wait()
	s.pins.Lock() // for good
	n := s.node.Load()
	n.stop()
	err := errors.Join(s.trim(n), s.db.Close(), s.fsm.mark.file.Close())
	s.host.unregister(s.id)
	return err
}
