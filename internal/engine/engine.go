// Package engine is a node without its clients' ports: it runs the apps of the catalogue on the shards that the
// node leads, and takes any request to the leader of the right shard. The server puts gRPC and HTTP in front
// of it, and the test kit runs it in memory.
//
// Keys are strings as app.KeyType describes them, times are Unix milliseconds, and errors carry a
// fault.Class.
package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/store"
	"github.com/grainmill/grainmill/internal/turn"
)

// Config describes an engine. Only Dir is required.
type Config struct {
	Dir    string
	FS     vfs.FS // plugins need the real one
	Logger *slog.Logger
	Output io.Writer     // takes what plugins print, which is otherwise logged
	Linked *turn.Program // actions that run inside the server
	// Connectors provide the actions of sinks and sources. Without them a sink takes its events and sends nothing.
	Connectors []turn.Provider

	// These are as in cluster.Config.
	Shards               uint32
	Peer                 net.Listener
	PeerAddr, GRPC, HTTP string
	Join                 func(context.Context, catalog.Member) (peer.Roster, error)

	Clock     func() int64                     // if set, time is virtual
	LookupEnv func(name string) (string, bool) // for secrets

	// Sizes that never change a result. Tests make them tiny; zero means the default.
	Tuning                                grain.Tuning
	TrimBytes, MemTableBytes, RunnerCache int
	Fatal                                 func(error) // hears of a storage fault before the process exits
}

// Engine is one node. It is safe for concurrent use.
type Engine struct {
	config Config
	now    func() int64
	disk   *store.MeteredFS
	node   *cluster.Node
	// changed is the node's signal. It also fires for leaders, programs and dispatchers.
	changed  *notify.Signal
	ops      ops
	ports    ports
	ids      idSource
	tokens   tokens
	inFlight limit.Quota
	followed atomic.Uint64 // the revision whose programs are held

	life    context.Context // ends with errClosed
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	close   func() error
	reading sync.RWMutex // the catalogue's database must not be closed under a reader

	deploying *semaphore.Weighted // one at a time

	mu           sync.Mutex
	leaders      map[uint32]*leader
	programs     map[string]*program // by the stamp of their deploy
	meters       map[uint32]*meters  // by app
	coordinating context.Context     // while this node leads the catalogue
}

var errClosed = cluster.ErrClosed

// Open opens or creates a data directory, replays its log, and starts its apps without waiting for them.
func Open(c Config) (_ *Engine, err error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.FS = cmp.Or(c.FS, vfs.Default)
	if c.LookupEnv == nil {
		c.LookupEnv = os.LookupEnv
	}
	disk := &store.MeteredFS{FS: c.FS}
	c.FS = disk
	e := &Engine{
		config: c, disk: disk, now: c.Clock, ids: newIDSource(), inFlight: limit.Quota{PerApp: limit.AppInFlight, InAll: limit.NodeInFlight},
		leaders: map[uint32]*leader{}, programs: map[string]*program{}, meters: map[uint32]*meters{}, deploying: semaphore.NewWeighted(1),
	}
	if e.now == nil {
		e.now = func() int64 { return time.Now().UnixMilli() }
	}
	lock, err := claimDir(c.FS, c.Dir)
	if err != nil {
		return nil, err
	}
	e.node, err = cluster.Open(cluster.Config{
		Host: shard.Config{
			FS: c.FS, Dir: c.Dir, Logger: c.Logger, Fatal: c.Fatal, TrimBytes: int64(c.TrimBytes), MemTableBytes: int64(c.MemTableBytes),
		},
		Shards: c.Shards, Peer: c.Peer, Addr: c.PeerAddr, GRPC: c.GRPC, HTTP: c.HTTP, Join: c.Join,
	})
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	e.life, e.end = context.WithCancelCause(context.Background())
	e.changed, e.close = &e.node.Changed, sync.OnceValue(func() error { return errors.Join(e.shutDown(), lock.Close()) })
	e.removePluginFiles(partialBinary.MatchString) // before any program can be writing one
	e.defineOps()
	e.ports.define(e.node.Mesh)
	if err := e.node.Start(cluster.Roles{Shard: e.lead, Control: e.coordinate, Ready: e.programsTried}); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	e.workers.Go(e.followCatalog)
	return e, nil
}

// Close hands the node's shards over, commits what the apps have done, stops their plugins, and closes the
// directory.
func (e *Engine) Close() error { return e.close() }

func (e *Engine) shutDown() error {
	e.node.HandOver()
	e.end(errClosed)
	e.reading.Lock()
	e.reading.Unlock() //nolint:staticcheck // readers have left, and no new one gets past e.life
	err := e.node.Close()
	e.workers.Wait()
	return err
}

// read runs f while the catalogue's database is sure to stay open.
func (e *Engine) read(f func() error) error {
	e.reading.RLock()
	defer e.reading.RUnlock()
	if e.life.Err() != nil {
		return errClosed
	}
	return f()
}

// Node returns the engine's place in its cluster.
func (e *Engine) Node() *cluster.Node { return e.node }

// App returns the current version of an app. It must not be changed.
func (e *Engine) App(name string) (*app.App, error) {
	return withApp(e.life, e, name, func(a *app.App) (*app.App, error) { return a, nil })
}

// Apps returns the current version of every app, by name.
func (e *Engine) Apps() (apps []*app.App) {
	for _, entry := range e.node.Catalog().Apps {
		apps = append(apps, entry.App)
	}
	return apps
}

// Ready reports whether every shard has a leader, and this node can run every app.
func (e *Engine) Ready() bool {
	return e.life.Err() == nil && e.node.Ready() && e.everyProgram(func(p *program) bool { return p.links != nil })
}
