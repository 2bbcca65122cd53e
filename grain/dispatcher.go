// Package grain is the dispatcher: it feeds one app's messages to its grains' turns, and commits their
// effects in epochs. It is part of the server's machinery: apps use the packages handler and client.
package grain

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/topic"
)

// ErrStopped means that the dispatcher ended first. The outcome is unknown: ask its successor.
var ErrStopped = fault.Unavailable.Errorf("the app is restarting")

// Config is what a dispatcher runs on.
type Config struct {
	App    *app.App
	Shard  ledger.Proposer
	Ledger *ledger.Ledger
	// Home is this shard's number, of Shards. With more than one, Peers reaches the others.
	Home, Shards uint32
	Peers        Peers
	// Links are the app's runners. An action goes to the first that serves it, and the last also takes
	// the grains of tables that have no actions.
	Links   []*link.Link
	Clock   func() int64 // Unix milliseconds
	Virtual bool         // the clock is not the wall clock
	Metrics *Metrics
	Logger  *slog.Logger
	Tuning  Tuning
	// DiskFull, if set, says when turns must wait for space.
	DiskFull func() bool
}

// Tuning sets sizes that never change a result. Tests make them tiny; zero means the default.
type Tuning struct {
	EpochAge    time.Duration
	WindowBytes int
	ChunkBytes  int
	WakePage    int
	Crowd       int // brisk grains
}

// Dispatcher runs one app on one shard, for one tenure.
//
// Handlers are not deterministic, so only the leader runs them, and their effects are replicated. Turns
// run ahead of the log, against state that is not yet committed. An epoch then commits, in one command,
// the cursors reached, the last value of each cell written, the published events, the outcomes of calls
// and the messages admitted but not yet run. So a cell written 10,000 times is stored once, and a send
// that is consumed within its epoch never touches the disk.
//
// Nothing uncommitted leaves: replies wait for their epoch, and reads go to Pebble. If an epoch is
// refused or its fate is unknown, the dispatcher ends, taking all uncommitted state with it, the
// runners' too, and its successor starts from what the log says.
//
// One goroutine owns all the state below. The exported methods hand it closures.
type Dispatcher struct {
	Config
	db     *pebble.DB
	tenure uint64

	life       context.Context // ends with the dispatcher
	ops        chan func()
	inbox      chan link.Delivery
	committed  chan error
	done       chan struct{}
	background sync.WaitGroup // goroutines that read the shard
	reading    chan struct{}  // has a token for each that reads pages
	err        error
	stopping   bool

	now   int64     // the app's clock at the start of this round
	wall  time.Time // real time, for patience that has nothing to do with the app's clock
	again bool      // another round has work without waiting for anything

	topics  map[uint32]*app.Topic
	tables  map[uint32]*tableState
	actions map[uint32]*actionState
	runners []*runner
	spare   spare
	tally   tally
	load    [classes]load

	intake
	exchange
	overflow
	jobs
	epochs
	calls
	failures
	starvation
	dead        deadLetters
	waiters     []*waiter
	nextUpkeep  int64
	trimmedUpTo map[topic.Log]uint64
}

// Start opens a tenure, loads what was parked, and runs until Stop or until an epoch fails.
func Start(ctx context.Context, c Config) (*Dispatcher, error) {
	opened, err := c.Shard.Propose(ctx, ledger.Open(c.Clock(), c.App.ID, c.App.Version))
	if err == nil {
		err = opened.Err
	}
	if err != nil {
		return nil, fmt.Errorf("open tenure: %w", err)
	}
	c.Tuning.fill()
	d := &Dispatcher{
		Config: c, db: c.Shard.DB(), tenure: opened.Index, trimmedUpTo: map[topic.Log]uint64{},
		ops: make(chan func(), 1024), inbox: make(chan link.Delivery, 16), committed: make(chan error, 1), done: make(chan struct{}),
		reading: make(chan struct{}, readers),
	}
	d.open, d.byReceipt, d.failing = newEpoch(), map[string]*call{}, map[*grain]struct{}{}
	d.tally.byAction = map[uint32]*actionTally{}
	d.readClock()
	if err := d.connect(); err != nil {
		return nil, err
	}
	if err := errors.Join(d.planIntake(), d.loadMailboxes(), d.loadSweeps(), d.loadCalls(), d.dead.load(d.db, d.App.ID)); err != nil {
		d.disconnect()
		return nil, fmt.Errorf("load app %s: %w", c.App.Name, err)
	}
	go d.run()
	return d, nil
}

// Stop commits what has been done, parks the rest, and ends the dispatcher.
func (d *Dispatcher) Stop() {
	_ = d.post(context.Background(), func() { d.stopping = true }) // it may have ended by itself
	<-d.done
}

// Done is closed when the dispatcher has ended.
func (d *Dispatcher) Done() <-chan struct{} { return d.done }

// Err returns why the dispatcher ended, once it has. It is nil after a clean Stop.
func (d *Dispatcher) Err() error { return d.err }

func (d *Dispatcher) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *Dispatcher) run() {
	grown, unlisten := d.Ledger.Listen(d.logs...)
	timer := time.NewTimer(time.Hour)
	var end context.CancelFunc
	d.life, end = context.WithCancel(context.Background())
	defer func() {
		end()
		if d.sealed != nil {
			<-d.committed // the commit reads the shard, which may be closed next
		}
		d.background.Wait()
		timer.Stop()
		unlisten()
		d.disconnect()
		close(d.done)
	}()
	var alarm time.Time
	for d.err == nil && (!d.final || d.sealed != nil) {
		d.round()
		inbox := d.inbox
		if d.sealed != nil && (d.final || d.openBytes() > 2*epochBytes) {
			inbox = nil // runners wait for the disk
		}
		if d.again && len(inbox) == 0 && len(d.ops) == 0 && len(d.committed) == 0 {
			continue
		}
		if next := d.wall.Add(d.patience()); next.Before(alarm) || !alarm.After(d.wall) {
			alarm = next
			timer.Reset(next.Sub(d.wall))
		}
		select {
		case delivery := <-inbox:
			d.receive(delivery)
			for range len(inbox) {
				d.receive(<-inbox)
			}
		case op := <-d.ops:
			d.readClock()
			op()
			for range len(d.ops) {
				(<-d.ops)()
			}
		case err := <-d.committed:
			d.finishEpoch(err)
		case <-grown:
		case <-timer.C:
			alarm = time.Time{}
		}
	}
}

func (d *Dispatcher) readClock() {
	d.wall = time.Now()
	d.clock = d.Ledger.View(d.logs, d.ends)
	d.now = max(d.now, d.Clock(), d.clock)
}

// round does all that can be done without waiting.
func (d *Dispatcher) round() {
	d.again = false
	if d.final {
		return
	}
	d.readClock()
	d.shed()
	if d.checkDisk(); d.admitting() && !d.starved {
		d.admitMail()
		d.admitEvents()
		d.forward()
	}
	d.wakeGrains()
	if d.admitting() {
		d.admitCalls()
		d.upkeep()
	}
	d.retryDue()
	d.dispatch()
	d.exchangeRound()
	d.considerCut()
	d.answerWaiters()
}

// patience is how long the dispatcher may sleep if nothing arrives.
func (d *Dispatcher) patience() time.Duration {
	most := time.Hour
	for _, due := range []int64{d.nextWake(d.now), d.nextRetry(), d.nextUpkeep, d.nextTrim} {
		if due != cell.Never && due > d.now {
			most = min(most, time.Duration(min(due-d.now, time.Hour.Milliseconds()))*time.Millisecond)
		}
	}
	if d.sealed == nil && d.dirty() {
		most = min(most, d.cutPatience())
	}
	if !d.spare.shedAt.IsZero() {
		most = min(most, d.spare.shedAt.Sub(d.wall))
	}
	if len(d.waiters) > 0 || d.anyHeld() {
		most = min(most, crashPause/25)
	}
	if d.starved {
		most = min(most, starvedPatience)
	}
	return max(most, 0)
}

// post hands a closure to the dispatcher's goroutine.
func (d *Dispatcher) post(ctx context.Context, op func()) error {
	select {
	case d.ops <- op:
		return nil
	case <-d.done:
		return ErrStopped
	case <-ctx.Done():
		return ctx.Err()
	}
}

type answer[T any] struct {
	value T
	err   error
}

// ask posts op, and waits for it to call reply, which it may do at once or later.
func ask[T any](ctx context.Context, d *Dispatcher, op func(reply func(T, error))) (none T, _ error) {
	answers := make(chan answer[T], 1)
	if err := d.post(ctx, func() { op(func(v T, err error) { answers <- answer[T]{v, err} }) }); err != nil {
		return none, err
	}
	select {
	case a := <-answers:
		return a.value, a.err
	case <-d.done:
		if len(answers) > 0 {
			a := <-answers
			return a.value, a.err
		}
		return none, ErrStopped
	case <-ctx.Done():
		return none, ctx.Err()
	}
}
