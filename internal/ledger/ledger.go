// Package ledger is a shard's state machine. Order, time and repeats are decided here, from the log alone,
// so every replica decides alike. No handler runs here: an epoch brings only their effects.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// ErrFenced refuses an epoch that does not follow the last one of the current tenure. Its dispatcher
// computed it from state that may not be the committed state, and must start again.
var ErrFenced = errors.New("the epoch is not the next of the current tenure")

// Result is what came of a command.
type Result struct {
	Index    uint64
	Err      error // a refusal; nothing was stored
	Accepted int   // events appended
	Repeated int   // events left out, because their ids had been seen
	// Conflicts holds, by their places in the append, the events whose ids came before with another body.
	Conflicts map[int]error

	clock  int64
	ends   []logEnd
	writes []byte
	gate   *Gate
}

type logEnd struct {
	log topic.Log
	end topic.End
}

// Proposer commits commands, and is what the users of a ledger need of its shard.
type Proposer interface {
	Propose(ctx context.Context, command []byte) (*Result, error)
	DB() *pebble.DB
}

type tenure struct{ index, sequence uint64 }

// Ledger is the state machine. Load, Apply and Applied belong to the shard; the other methods are safe
// for any goroutine, and show committed state only.
type Ledger struct {
	db      *pebble.DB
	tenures map[uint32]tenure

	mu        sync.Mutex
	clock     int64 // no later append is stamped earlier
	ends      map[topic.Log]topic.End
	gates     map[uint32]Gate
	listeners map[topic.Log][]chan<- struct{}
	observe   func(index uint64, writes []byte)
}

// New returns a ledger.
func New() *Ledger { return &Ledger{listeners: map[topic.Log][]chan<- struct{}{}} }

// Observe has the ledger tell observe of each committed epoch's writes, in Pebble's batch format and before
// the epoch's callers hear of it. Observe holds up the shard, so it must be quick.
func (l *Ledger) Observe(observe func(index uint64, writes []byte)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.observe = observe
}

// Load reads what the ledger keeps in memory.
func (l *Ledger) Load(db *pebble.DB) error {
	ends, err := topic.Ends(db)
	if err != nil {
		return err
	}
	gates, err := readGates(db)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.db, l.ends, l.gates, l.tenures = db, ends, gates, map[uint32]tenure{}
	return keys.Walk(db, keys.Tenures.All(), func(key, stored []byte) bool {
		if r := wire.NewReader(wire.View(stored)); keys.ID(key) == 0 {
			l.clock = int64(r.Uint())
		} else {
			l.tenures[keys.ID(key)] = tenure{r.Uint(), r.Uint()}
		}
		return true
	})
}

// Apply stages a command.
func (l *Ledger) Apply(index uint64, command []byte, b *pebble.Batch) (*Result, error) {
	r := wire.NewReader(wire.View(command))
	kind := r.Byte()
	res := &Result{Index: index, clock: max(l.clock, r.Time())}
	if res.clock > l.clock {
		keys.Set(b, keys.Tenures.Of(0), wire.AppendUint(nil, uint64(res.clock)))
		receipt.Expire(b, l.clock, res.clock)
	}
	var err error
	switch kind {
	case commandAppend:
		err = l.applyAppend(readAppend(&r), b, res)
	case commandOpen:
		if app := r.Uint32(); l.admits(app, r.Uint(), res) {
			l.setTenure(b, app, tenure{index: index})
		}
	case commandGate:
		err = l.applyGate(&r, b, res)
	case commandEpoch:
		err = l.applyEpoch(&r, b, res)
	case commandWrite:
		err = keys.Apply(b, wire.Bytes(r.Rest()))
	default:
		r.Fail()
	}
	if err = errors.Join(err, r.Err()); err != nil {
		return nil, fmt.Errorf("apply entry %d: %w", index, err)
	}
	return res, nil
}

func (l *Ledger) setTenure(b *pebble.Batch, app uint32, t tenure) {
	l.tenures[app] = t
	keys.Set(b, keys.Tenures.Of(app), wire.AppendUint(wire.AppendUint(nil, t.index), t.sequence))
}

func (l *Ledger) applyEpoch(r *wire.Reader, b *pebble.Batch, res *Result) error {
	app, next := r.Uint32(), tenure{r.Uint(), r.Uint()}
	if now := l.tenures[app]; next.index != now.index || next.sequence != now.sequence+1 {
		res.Err = ErrFenced
		return nil
	}
	l.setTenure(b, app, next)
	for left := r.Uint(); left > 0 && r.Err() == nil; left-- {
		log := topic.Log(r.Uint32())
		l.appendEvents(b, res, log, readBatch(r))
	}
	res.writes = wire.Bytes(r.Rest())
	return keys.Apply(b, res.writes)
}

func (l *Ledger) appendEvents(b *pebble.Batch, res *Result, log topic.Log, events topic.Batch) {
	i := slices.IndexFunc(res.ends, func(e logEnd) bool { return e.log == log })
	if i < 0 {
		i, res.ends = len(res.ends), append(res.ends, logEnd{log, l.ends[log]})
	}
	res.ends[i].end = log.Append(b, res.ends[i].end, res.clock, events)
}

// Applied publishes a command's effects, now that they can be read.
func (l *Ledger) Applied(res *Result) {
	l.mu.Lock()
	l.clock = res.clock
	if res.gate != nil {
		l.gates[res.gate.App] = *res.gate
	}
	observe := l.observe
	for _, e := range res.ends {
		l.ends[e.log] = e.end
		for _, listener := range l.listeners[e.log] {
			select {
			case listener <- struct{}{}:
			default:
			}
		}
	}
	l.mu.Unlock()
	if res.writes != nil && observe != nil {
		observe(res.Index, res.writes)
	}
	res.writes = nil
}

// View fills ends with the end of each log, and returns the log's clock as of the same moment: all that
// is appended after those ends has that time or a later one, unless it keeps a time of its own.
func (l *Ledger) View(logs []topic.Log, ends []topic.End) (clock int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i, log := range logs {
		ends[i] = l.ends[log]
	}
	return l.clock
}

// End returns the end of a log.
func (l *Ledger) End(log topic.Log) topic.End {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.ends[log]
}

// Listen returns a channel that is signalled when any of the logs grows, and the way to stop that.
func (l *Ledger) Listen(logs ...topic.Log) (grown <-chan struct{}, stop func()) {
	listener := make(chan struct{}, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, log := range logs {
		l.listeners[log] = append(l.listeners[log], listener)
	}
	return listener, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		for _, log := range logs {
			l.listeners[log] = slices.DeleteFunc(l.listeners[log], func(c chan<- struct{}) bool { return c == listener })
		}
	}
}
