package ledger

import (
	"maps"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/wire"
)

// Gate says which version of an app may change a shard. The catalogue decides that, but a node's copy of it
// may be old, so each shard takes the decision into its own log, and only ever moves to a later one.
type Gate struct {
	App      uint32
	Revision uint64 // of the catalogue
	Version  uint64 // 0 once the app has been removed
	Paused   bool
	IDs      []uint32 // of the version and all its parts
}

// Command returns the command that sets the gate, ends the app's tenure and applies writes.
func (g *Gate) Command(now int64, writes *pebble.Batch) []byte {
	b := wire.AppendString(newCommand(commandGate, now, writes.Len()), wire.View(g.append(nil)))
	return append(b, writes.Repr()...)
}

func (g *Gate) append(b []byte) []byte {
	b = wire.AppendBool(wire.AppendUint(wire.AppendUint(wire.AppendUint(b, uint64(g.App)), g.Revision), g.Version), g.Paused)
	for _, id := range g.IDs {
		b = wire.AppendUint(b, uint64(id))
	}
	return b
}

func parseGate(stored string) Gate {
	r := wire.NewReader(stored)
	g := Gate{App: r.Uint32(), Revision: r.Uint(), Version: r.Uint(), Paused: r.Bool()}
	for r.More() {
		g.IDs = append(g.IDs, r.Uint32())
	}
	return g
}

func readGates(db pebble.Reader) (map[uint32]Gate, error) {
	gates := map[uint32]Gate{}
	err := keys.Walk(db, keys.Gates.All(), func(key, stored []byte) bool {
		gates[keys.ID(key)] = parseGate(wire.View(stored))
		return true
	})
	return gates, err
}

func (l *Ledger) applyGate(r *wire.Reader, b *pebble.Batch, res *Result) error {
	stored := r.Text()
	g := parseGate(stored)
	if g.Revision <= l.gates[g.App].Revision {
		res.Err = fault.ErrStale
		return nil
	}
	res.gate = &g
	err := keys.Apply(b, wire.Bytes(r.Rest()))
	keys.Set(b, keys.Gates.Of(g.App), wire.Bytes(stored))
	l.setTenure(b, g.App, tenure{})
	return err
}

// admits reports whether a version may change the shard, and if not refuses the command.
func (l *Ledger) admits(app uint32, version uint64, res *Result) bool {
	if g := l.gates[app]; g.Version != version || g.Paused {
		res.Err = fault.ErrStale
	}
	return res.Err == nil
}

// Gate returns an app's gate, which is zero if the shard has never run the app.
func (l *Ledger) Gate(app uint32) Gate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.gates[app]
}

// Gates returns the gate of every app that the shard has ever run.
func (l *Ledger) Gates() []Gate {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.gates))
}
