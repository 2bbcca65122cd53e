package catalog

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// A command starts with its kind. The numbers are stored in the Raft log.
const (
	commandState = 1 + iota
	commandWrite
)

var (
	stateKey = keys.Catalog.Of(0)
	indexKey = keys.Catalog.Of(1)
)

// Command returns the command that makes s the state. It does nothing unless s is the next revision.
func (s *State) Command() ([]byte, error) {
	stored, err := json.Marshal(s)
	return append([]byte{commandState}, stored...), err
}

// Write returns the command that applies a batch as it is, for what is too large for State.
func Write(writes *pebble.Batch) []byte { return append([]byte{commandWrite}, writes.Repr()...) }

// Install makes s the state of a database whose log is to start anew.
func (s *State) Install(db *pebble.DB) error {
	stored, err := json.Marshal(s)
	if err != nil {
		return err
	}
	return errors.Join(db.Set(stateKey, stored, pebble.NoSync), db.Delete(indexKey, pebble.NoSync))
}

// Copy is the catalogue as of an entry of its log.
type Copy struct {
	*State
	Index uint64
}

// Machine is the state machine. Current is safe for any goroutine.
type Machine struct {
	Changed func() // hears of each new copy, and must be quick
	current atomic.Pointer[Copy]
}

// Current returns this node's copy, which may be behind.
func (m *Machine) Current() *Copy { return m.current.Load() }

// Read returns the state that a database holds.
func Read(db pebble.Reader) (*State, error) {
	stored, err := keys.Get(db, stateKey)
	if stored == "" {
		return new(State), err
	}
	return parse(wire.Bytes(stored))
}

func parse(stored []byte) (*State, error) {
	s := new(State)
	if err := json.Unmarshal(stored, s); err != nil {
		return nil, fmt.Errorf("read catalogue: %w", err)
	}
	return s, nil
}

// Load reads the state.
func (m *Machine) Load(db *pebble.DB) error {
	s, err := Read(db)
	if err != nil {
		return err
	}
	stored, err := keys.Get(db, indexKey)
	r := wire.NewReader(stored)
	m.Applied(&Copy{s, r.Uint()})
	return err
}

// Apply stages a command.
func (m *Machine) Apply(index uint64, command []byte, b *pebble.Batch) (*Copy, error) {
	now := &Copy{m.Current().State, index}
	keys.Set(b, indexKey, wire.AppendUint(nil, index))
	if command[0] == commandWrite {
		return now, keys.Apply(b, command[1:])
	}
	next, err := parse(command[1:])
	if err == nil && next.Revision == now.Revision+1 {
		keys.Set(b, stateKey, command[1:])
		now.State = next
	}
	return now, err
}

// Applied publishes a copy.
func (m *Machine) Applied(now *Copy) {
	m.current.Store(now)
	m.Changed()
}
