// Package backup makes a new data directory, offline, from a backup or from the nodes that outlived a cluster.
// Either way it is a lone server's, with a new identity. Engine.Backup writes the backups.
package backup

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/peer"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/store"
)

// mountMark is in an otherwise empty volume.
const mountMark = "lost+found"

// Progress hears how many bytes of a total have been done.
type Progress func(done, total int64)

// Result describes a new data directory.
type Result struct {
	Data   string   `json:"data"`
	Shards int      `json:"shards"`
	Apps   []string `json:"apps"`
}

// target is a data directory in the making.
type target struct {
	host  *shard.Host
	seeds map[uint32]*shard.Seed // by group
}

// build has fill make a directory's groups and return its catalogue. The directory may be a mount point, so it
// cannot be made elsewhere and renamed. Instead a mark keeps servers off it until all is on disk.
func build(dir string, fill func(*target) (*catalog.State, error)) (Result, error) {
	_, statErr := os.Stat(dir)
	if err := requireEmpty(dir, ""); err != nil {
		return Result{}, err
	}
	if err := store.MakeDir(vfs.Default, dir); err != nil {
		return Result{}, err
	}
	lock, err := engine.LockDir(vfs.Default, dir)
	if err != nil {
		return Result{}, err
	}
	defer lock.Close()
	if err := requireEmpty(dir, engine.LockFile); err != nil {
		return Result{}, err
	}
	state, err := buildLocked(dir, fill)
	if err != nil {
		return Result{}, errors.Join(err, undo(dir, statErr != nil))
	}
	result := Result{Data: dir, Shards: len(state.Shards), Apps: []string{}}
	for _, entry := range state.Apps {
		result.Apps = append(result.Apps, entry.App.Name)
	}
	return result, nil
}

func requireEmpty(dir, except string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if name := entry.Name(); name != mountMark && name != except {
			return fmt.Errorf("%s is not empty: give --data a new or an empty directory", dir)
		}
	}
	return err
}

func buildLocked(dir string, fill func(*target) (*catalog.State, error)) (_ *catalog.State, err error) {
	mark := filepath.Join(dir, engine.UnfinishedFile)
	if err := store.WriteFile(vfs.Default, mark, nil); err != nil {
		return nil, err
	}
	t := &target{seeds: map[uint32]*shard.Seed{}}
	if t.host, err = shard.OpenHost(hostConfig(dir)); err != nil {
		return nil, err
	}
	state, err := fill(t)
	if err == nil {
		err = t.commit(state)
	}
	for _, seed := range t.seeds {
		err = errors.Join(err, seed.Close())
	}
	if err := errors.Join(err, t.host.Close()); err != nil {
		return nil, err
	}
	if err := engine.WriteFormat(vfs.Default, dir); err != nil {
		return nil, err
	}
	return state, errors.Join(os.Remove(mark), store.SyncDir(vfs.Default, dir))
}

func hostConfig(dir string) shard.Config {
	return shard.Config{Dir: dir, Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))}
}

// undo empties the directory, with the mark last, and removes it if it is new.
func undo(dir string, made bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if name := entry.Name(); name != mountMark && name != engine.UnfinishedFile && err == nil {
			err = os.RemoveAll(filepath.Join(dir, name))
		}
	}
	if err == nil {
		err = os.RemoveAll(filepath.Join(dir, engine.UnfinishedFile))
	}
	if err == nil && made {
		err = os.Remove(dir)
	}
	return err
}

func (t *target) seed(group uint32) (_ *shard.Seed, err error) {
	seed := t.seeds[group]
	if seed == nil {
		if seed, err = t.host.Seed(group); err != nil {
			return nil, err
		}
		t.seeds[group] = seed
	}
	return seed, nil
}

// db returns a group's state, which is empty if nothing was added to it.
func (t *target) db(group uint32) (*pebble.DB, error) {
	seed, err := t.seed(group)
	if err != nil {
		return nil, err
	}
	return seed.DB()
}

// commit starts a new incarnation with this node as its only member. Every app gets a new revision, which the
// shards' gates follow, and a new seed for the ids of its messages.
func (t *target) commit(s *catalog.State) error {
	self := t.host.ID()
	s.Revision++
	s.Members, s.RosterRevision, s.Changes = []catalog.Member{{Member: peer.Member{ID: self}}}, s.Revision, nil
	for i := range s.Apps {
		entry := &s.Apps[i]
		entry.Paused, entry.Revision, entry.App.Seed = false, s.Revision, rand.Uint64()
	}
	for id := range s.Shards {
		s.Shards[id] = catalog.Placement{Replicas: []shard.NodeID{self}, Leader: self}
		if _, err := t.db(uint32(id)); err != nil {
			return err
		}
	}
	db, err := t.db(cluster.Control)
	if err != nil {
		return err
	}
	if err := s.Install(db); err != nil {
		return err
	}
	for _, seed := range t.seeds {
		if err := seed.Commit(); err != nil {
			return err
		}
	}
	return nil
}
