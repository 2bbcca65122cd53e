// Package engine is a node without its network: the shard, the catalogue of apps, and a dispatcher for each
// app. The server puts gRPC and HTTP in front of it, and the test kit runs it in memory.
//
// Keys are strings as app.KeyType describes them, times are Unix milliseconds, and errors carry a
// fault.Class.
package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/turn"
)

// Config describes an engine. Only Dir is required.
type Config struct {
	Dir    string
	FS     vfs.FS // plugins need the real one
	Logger *slog.Logger
	Output io.Writer     // takes what plugins print
	Linked *turn.Program // actions that run inside the server
	// Connectors provide the actions of sinks and sources. Without them a sink takes its events and sends nothing.
	Connectors []turn.Provider

	Clock     func() int64                     // if set, time is virtual
	LookupEnv func(name string) (string, bool) // for secrets

	// Sizes that never change a result. Tests make them tiny; zero means the default.
	Tuning                                grain.Tuning
	TrimBytes, MemTableBytes, RunnerCache int
	Fatal                                 func(error) // hears of a storage fault before the process exits
}

// Engine is one node. It is safe for concurrent use.
type Engine struct {
	config  Config
	now     func() int64
	lock    io.Closer
	host    *shard.Host
	shard   *shard.Shard[*ledger.Result]
	db      *pebble.DB
	ledger  *ledger.Ledger
	watches watches
	tokens  tokens
	ids     idSource

	life      context.Context
	end       context.CancelFunc
	reading   sync.RWMutex // Pebble must not be closed under a reader
	deploying sync.Mutex

	mu   sync.RWMutex
	apps map[string]*instance
}

var errClosed = fault.Unavailable.Errorf("the server is stopping")

// Open opens or creates a data directory, replays its log, and starts its apps without waiting for them.
func Open(c Config) (_ *Engine, err error) {
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.FS, c.Output = cmp.Or(c.FS, vfs.Default), cmp.Or[io.Writer](c.Output, os.Stderr)
	if c.LookupEnv == nil {
		c.LookupEnv = os.LookupEnv
	}
	e := &Engine{config: c, now: c.Clock, apps: map[string]*instance{}, ids: newIDSource()}
	if e.now == nil {
		e.now = func() int64 { return time.Now().UnixMilli() }
	}
	e.life, e.end = context.WithCancel(context.Background())
	e.ledger = ledger.New(e.watches.observe)
	if e.lock, err = claimDir(c.FS, c.Dir); err != nil {
		return nil, err
	}
	if err := e.start(); err != nil {
		return nil, errors.Join(err, e.Close())
	}
	return e, nil
}

func (e *Engine) start() (err error) {
	c := e.config
	e.host, err = shard.OpenHost(shard.Config{
		FS: c.FS, Dir: c.Dir, Logger: c.Logger, Fatal: c.Fatal,
		TrimBytes: int64(c.TrimBytes), MemTableBytes: int64(c.MemTableBytes),
	})
	if err != nil {
		return err
	}
	if e.shard, err = shard.Open(e.host, 0, e.ledger); err != nil {
		return err
	}
	e.db = e.shard.DB()
	if _, err := e.shard.Lead(e.life); err != nil {
		return fmt.Errorf("replay log: %w", err)
	}
	if err := e.tokens.load(e.db); err != nil {
		return err
	}
	apps, err := readApps(e.db)
	for _, a := range apps {
		in := newInstance(a)
		e.apps[a.Name] = in
		in.run(e, nil)
	}
	return err
}

// Close commits what the apps have done, stops their plugins, and closes the directory.
func (e *Engine) Close() error {
	e.end()
	e.deploying.Lock()
	defer e.deploying.Unlock()
	var stopping sync.WaitGroup
	for _, in := range e.instances() {
		stopping.Go(func() { closeLinks(in.halt()) })
	}
	stopping.Wait()
	e.reading.Lock()
	defer e.reading.Unlock()
	if e.lock == nil {
		return nil
	}
	var err error
	if e.host != nil {
		err = e.host.Close()
	}
	err, e.lock = errors.Join(err, e.lock.Close()), nil
	return err
}

// read runs f while the database is sure to stay open.
func (e *Engine) read(f func() error) error {
	e.reading.RLock()
	defer e.reading.RUnlock()
	if e.life.Err() != nil {
		return errClosed
	}
	return f()
}

// propose commits a command, and returns a refusal as an error.
func (e *Engine) propose(ctx context.Context, command []byte) (*ledger.Result, error) {
	res, err := e.shard.Propose(ctx, command)
	switch {
	case err == nil:
		return res, res.Err
	case ctx.Err() != nil:
		return nil, ctx.Err()
	}
	return nil, fault.Unavailable.Errorf("commit: %w", err)
}

func (e *Engine) write(ctx context.Context, writes *pebble.Batch) error {
	_, err := e.propose(ctx, ledger.Write(e.now(), writes))
	return err
}

func (e *Engine) instances() []*instance {
	e.mu.RLock()
	defer e.mu.RUnlock()
	all := make([]*instance, 0, len(e.apps))
	for _, name := range slices.Sorted(maps.Keys(e.apps)) {
		all = append(all, e.apps[name])
	}
	return all
}

func (e *Engine) instance(name string) (*instance, error) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if in := e.apps[name]; in != nil {
		return in, nil
	}
	if len(e.apps) == 0 {
		return nil, fault.NotFound.Errorf("there is no app %q: none has been deployed", name)
	}
	return nil, fault.NotFound.Errorf("there is no app %q; the server has %q", name, slices.Sorted(maps.Keys(e.apps)))
}

// App returns the current version of an app. It must not be changed.
func (e *Engine) App(name string) (*app.App, error) {
	in, err := e.instance(name)
	if err != nil {
		return nil, err
	}
	return in.state().app, nil
}

// Apps returns the current version of every app, by name.
func (e *Engine) Apps() []*app.App {
	var apps []*app.App
	for _, in := range e.instances() {
		apps = append(apps, in.state().app)
	}
	return apps
}

// Ready reports whether every app has started, and none has failed to start again.
func (e *Engine) Ready() bool {
	return e.life.Err() == nil && !slices.ContainsFunc(e.instances(), func(in *instance) bool { return !in.state().ready })
}
