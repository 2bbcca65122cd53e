package shard

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/space"
	"github.com/grainmill/grainmill/internal/store"
)

// NodeID names a node for the life of its directory, whatever its address.
type NodeID string

const nodeIDLength = 16

// Valid reports whether id could name a node.
func (id NodeID) Valid() bool { return len(id) == nodeIDLength }

// Config describes a Host. Only Dir is required.
type Config struct {
	FS     vfs.FS
	Dir    string
	Logger *slog.Logger
	// TrimBytes is the most log that a shard applies without flushing its state.
	// It bounds what a restart replays.
	TrimBytes int64
	// CacheBytes sizes the block cache that the shards share.
	CacheBytes int64
	// MemTableBytes is the size to which a state's memtable may grow.
	MemTableBytes int64
	// ElectionTimeout is the silence after which a leader counts as lost. A
	// failover takes from one to five times as long.
	ElectionTimeout time.Duration
	// Network links the node to others. A lone node has none.
	Network *Network
	// Fatal hears of a storage fault. The process exits when it returns.
	Fatal func(error)
}

func (c Config) withDefaults() Config {
	if c.FS == nil {
		c.FS = vfs.Default
	}
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.TrimBytes = cmp.Or(c.TrimBytes, 64<<20)
	c.CacheBytes = cmp.Or(c.CacheBytes, 64<<20)
	c.MemTableBytes = cmp.Or(c.MemTableBytes, 16<<20)
	c.ElectionTimeout = cmp.Or(c.ElectionTimeout, 900*time.Millisecond)
	return c
}

// Host is one node's share of all shards. One database holds all their Raft
// logs, so that they share its syncs.
type Host struct {
	Disk *space.Gauge

	config Config
	store  store.Config
	id     NodeID
	logs   *pebble.DB

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	closed  func() error

	opening  sync.Mutex // held by Open, Remove and Close
	mu       sync.Mutex
	replicas map[uint32]replica
}

// replica is a Shard of any result type.
type replica interface {
	accept(net.Conn)
	report() (Report, bool)
	Close() error
}

// logMemTables is the size of the logs' memtable, in those of a state. An entry that is trimmed before its memtable
// fills is never written a second time, and a log is trimmed whenever its state has flushed one.
const logMemTables = 2

// OpenHost opens or creates a node's directory, and locks it.
func OpenHost(c Config) (*Host, error) {
	c = c.withDefaults()
	h := &Host{config: c, replicas: map[uint32]replica{}}
	h.store = store.Config{FS: c.FS, Logger: c.Logger, MemTableBytes: c.MemTableBytes, Fatal: c.Fatal}

	// Old entries are read once, if at all, and must not evict state.
	logConfig := h.store
	logConfig.MemTableBytes *= logMemTables
	logConfig.Cache = pebble.NewCache(2 * logConfig.MemTableBytes)
	defer logConfig.Cache.Unref()
	var err error
	if h.logs, err = store.OpenLog(c.FS.PathJoin(c.Dir, "raft"), logConfig); err != nil {
		return nil, err
	}
	if h.id, err = loadNodeID(h.logs); err != nil {
		return nil, errors.Join(err, h.logs.Close())
	}
	h.Disk = space.NewGauge(c.FS, c.Dir, c.Logger)
	h.store.Cache = pebble.NewCache(c.CacheBytes)
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.closed = sync.OnceValue(h.close)
	if c.Network != nil {
		h.workers.Go(h.listen)
	}
	return h, nil
}

func loadNodeID(db *pebble.DB) (NodeID, error) {
	key := []byte{prefixNode}
	id, err := get(db, key)
	if err != nil || id != nil {
		return NodeID(id), err
	}
	random := make([]byte, nodeIDLength/2)
	rand.Read(random)
	id = hex.AppendEncode(nil, random)
	return NodeID(id), db.Set(key, id, pebble.Sync)
}

// ID returns this node's id.
func (h *Host) ID() NodeID { return h.id }

// Shards lists the shards that have a replica here, open or not, in order.
func (h *Host) Shards() ([]uint32, error) {
	it, err := h.logs.NewIter(&pebble.IterOptions{LowerBound: []byte{prefixStable}, UpperBound: []byte{prefixStable + 1}})
	if err != nil {
		return nil, err
	}
	var ids []uint32
	for it.First(); it.Valid(); it.Next() {
		if string(it.Key()[shardKeyLength:]) == string(keyReplica) && string(it.Value()) == replicaLive {
			ids = append(ids, binary.BigEndian.Uint32(it.Key()[1:]))
		}
	}
	return ids, it.Close()
}

// Remove closes and deletes this node's replica of a shard. Call it only once
// the node is no member: a voter that forgets its log can lose committed
// commands. Opened again, the replica is empty and waits to be added.
func (h *Host) Remove(id uint32) error {
	h.opening.Lock()
	defer h.opening.Unlock()
	if h.ctx.Err() != nil {
		return ErrClosed
	}
	if r := h.replica(id); r != nil {
		if err := r.Close(); err != nil {
			return err
		}
	}
	// The term and the vote stay, so that the node never votes twice in a term.
	if err := (stableStore{h.logs, id}).Set(keyReplica, []byte(replicaRemoved)); err != nil {
		return err
	}
	_, err := h.prepare(id)
	return err
}

// prepare clears away what a removal or a snapshot transfer left unfinished,
// and reports whether the node has ever had a replica of the shard.
func (h *Host) prepare(id uint32) (known bool, err error) {
	fs := h.config.FS
	status, err := stableStore{h.logs, id}.Get(keyReplica)
	if err != nil {
		return false, err
	}
	if string(status) == replicaRemoved {
		if err := h.logs.DeleteRange(entryKey(id, 0), entryKey(id, maxIndex), pebble.Sync); err != nil {
			return false, err
		}
		if err := errors.Join(fs.RemoveAll(h.stateDir(id)), fs.RemoveAll(h.markPath(id))); err != nil {
			return false, err
		}
		if err := store.SyncDir(fs, h.config.Dir); err != nil {
			return false, err
		}
	}
	return status != nil, fs.RemoveAll(h.incomingDir(id))
}

// Catalog is the number of the Raft group that holds a cluster's catalogue.
const Catalog uint32 = math.MaxUint32 - 1

// Name is what a message calls a group.
func Name(id uint32) string {
	if id == Catalog {
		return "the catalogue"
	}
	return "shard " + Label(id)
}

// Label is the value of the field "shard" in logs and metrics.
func Label(id uint32) string {
	if id == Catalog {
		return "catalog"
	}
	return strconv.Itoa(int(id))
}

func (h *Host) stateDir(id uint32) string {
	if id == Catalog {
		return h.config.FS.PathJoin(h.config.Dir, "catalog")
	}
	return h.config.FS.PathJoin(h.config.Dir, fmt.Sprintf("shard-%d", id))
}

func (h *Host) incomingDir(id uint32) string { return h.stateDir(id) + ".incoming" }

func (h *Host) replica(id uint32) replica {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.replicas[id]
}

// register also widens the cache by two memtables. Pebble charges those to it,
// and a few busy shards would otherwise leave no room for blocks.
func (h *Host) register(id uint32, r replica) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replicas[id] = r
	h.store.Cache.Reserve(int(-2 * h.config.MemTableBytes))
}

func (h *Host) unregister(id uint32) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.replicas, id)
	h.store.Cache.Reserve(int(2 * h.config.MemTableBytes))
}

// Close closes the shards, the listener and the logs.
func (h *Host) Close() error { return h.closed() }

func (h *Host) close() error {
	h.opening.Lock()
	defer h.opening.Unlock()
	h.cancel()
	if h.config.Network != nil {
		h.config.Network.Listener.Close()
	}
	h.mu.Lock()
	replicas := slices.Collect(maps.Values(h.replicas))
	h.mu.Unlock()
	errs := make([]error, len(replicas))
	for i, r := range replicas {
		h.workers.Go(func() { errs[i] = r.Close() })
	}
	h.workers.Wait()
	h.store.Cache.Unref()
	// The flush spares the next start from reading trimmed entries back.
	return errors.Join(errors.Join(errs...), h.logs.Flush(), h.logs.Close())
}
