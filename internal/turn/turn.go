package turn

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Message is what an action is run on.
type Message struct {
	Payload value.Value
	// ID is the same on every retry and after a failover: the idempotency key for calls to the outside.
	ID wire.ID
	// Key is the event's key, or the grain's if the message is no event.
	Key string
	// Time is when the event was logged, the call arrived or the timer was due. A send has the time of
	// the turn that sent it.
	Time    time.Time
	Headers map[string]string
	// Expired marks a row that left a query's window.
	Expired bool
	// Attempt is 1, and grows with each failure of this message.
	Attempt int
	// Cookie is what the call was given, in the reply action of a call.
	Cookie value.Value
	// Err is the rejection or the time-out of a call, in its reply action.
	Err error
}

// Turn is an action's view of its grain. One Turn serves all the turns of a worker, one after another.
//
// A turn writes straight into the cached grain and appends its effects to the job's, and logs what it
// takes to undo both. That makes success, the common case, cost nothing at the end. A method that is
// misused panics, and the panic fails the turn, so that handlers need not check an error on each call.
type Turn struct {
	runner *Runner
	watch  *watch

	// These last for a job.
	job      *job
	state    *state
	table    *app.Table
	rest     string // the messages that have yet to be taken
	turns    int
	effects  []byte
	dirty    []*cell.Entry
	clears   []cell.Span
	wrote    int  // bytes written to cells and the value
	touched  bool // the head has changed
	ticked   int64
	answered bool // a client waits for this job's result
	unbatch  int  // batches are off while more than this many bytes of messages remain

	// These last for a turn.
	msg      wire.Message
	message  Message
	action   *action
	began    int64 // on the runner's coarse clock
	byTimer  bool
	batched  bool
	timed    bool // its time is measured
	followed int  // turns that Next has added to it
	children uint64
	ceiling  int // for len(effects) + wrote
	undo     []change
	loaded   []cell.Span
	reply    value.Value
	token    string
	ctx      context.Context
	cancel   context.CancelFunc

	name    []byte // scratch for a cell's name
	scratch []byte
	targets [2]*action // the last actions sent to

	tracedFrom, traced wire.Headers
}

// misuse is a panic that needs no stack trace, as its text says it all.
type misuse struct{ error }

func must(err error) {
	if err != nil {
		panic(misuse{err})
	}
}

func checkSize(what string, size, most int) {
	if size > most {
		must(limit.Check(what, size, most))
	}
}

// Rejection is an error that no retry can cure.
type Rejection struct{ Err error }

func (r *Rejection) Error() string { return r.Err.Error() }
func (r *Rejection) Unwrap() error { return r.Err }

// ErrTimeout is the Err of a call that got no reply in time.
var ErrTimeout = errors.New("the call timed out")

// Key returns the grain's key.
func (t *Turn) Key() string { return t.state.key }

// At returns the turn's time in the log, in Unix milliseconds. A timer's turn is at its due time.
func (t *Turn) At() int64 { return t.msg.At }

// Headers returns the message's headers as they are encoded.
func (t *Turn) Headers() wire.Headers { return t.msg.Headers }

// Called reports whether someone waits for the turn's reply.
func (t *Turn) Called() bool { return t.msg.Caller != "" }

// Now returns the server's clock.
func (t *Turn) Now() time.Time {
	now := time.UnixMilli(max(t.job.batch.now, t.msg.At))
	if t.job.batch.virtual {
		return now
	}
	if wall := time.Now().Round(0); wall.After(now) {
		return wall
	}
	return now
}

// Context ends when the turn does, or at its timeout.
func (t *Turn) Context() context.Context {
	if t.ctx == nil {
		deadline := t.runner.epoch.Add(time.Duration(t.began)*time.Millisecond + t.action.Timeout)
		t.ctx, t.cancel = context.WithDeadline(t.job.batch.session.ctx, deadline)
	}
	return t.ctx
}

// Logger returns a logger that names the grain, the action and the trace.
func (t *Turn) Logger() *slog.Logger {
	log := t.runner.log.With("table", t.table.Name, "key", t.state.key, "action", t.action.Name)
	if trace := t.msg.Headers.Trace(); trace.Parent != "" {
		return log.With("trace_id", trace.ID())
	}
	return log
}

// Config returns the config of the action's handler.
func (t *Turn) Config() value.Value { return t.action.config }

// Value returns the grain's value.
func (t *Turn) Value() value.Value { return t.state.head.Value }

// SetValue replaces the grain's value with a copy of v.
func (t *Turn) SetValue(v value.Value) {
	size := len(value.Raw(v))
	checkSize("the value", size, limit.Value)
	t.state.head.Value = value.Clone(v)
	t.wrote += size
	t.written()
}

// written notes a write of the kind that ttl counts from.
func (t *Turn) written() {
	t.state.head.Written, t.touched = max(t.job.batch.now, t.msg.At), true
}

// Delete removes the grain's value, maps, lists and timers. Its calls and deferred replies go on.
func (t *Turn) Delete() {
	head := &t.state.head
	if head.Parts > 0 {
		t.cancelNamedTimers()
	}
	if head.Parts > 0 {
		t.clear(cell.Collections)
	}
	head.Value, head.Parts = value.Value{}, 0
	t.written()
}

// Lookup returns another grain's committed value.
func (t *Turn) Lookup(tableName, key string) value.Value {
	table, err := t.runner.dir.app.Table(tableName)
	must(err)
	key, err = table.KeyType.Canonical(key)
	must(err)
	page := t.read(wire.Read{Table: table.ID, Key: key, To: cell.HeadOnly.To, Committed: true})
	if !page.Bool() {
		return value.Value{}
	}
	page.Text()
	return cell.ParseHead(value.Raw(page.Value())).Value
}

// describe fills in what an action sees of a message.
func (t *Turn) describe(dst *Message, m *wire.Message, attempt int) {
	*dst = Message{}
	dst.Payload, dst.ID, dst.Key, dst.Time = value.AsPayload(m.Payload), m.ID, t.state.key, time.UnixMilli(m.Time)
	dst.Expired, dst.Attempt, dst.Cookie = m.Expired, attempt, m.Cookie
	if m.HasKey {
		dst.Key = m.Key
	}
	if m.Headers != "" {
		dst.Headers = m.Headers.Map()
	}
	switch m.Outcome {
	case wire.Replied:
	case wire.TimedOut:
		dst.Payload, dst.Err = value.Value{}, ErrTimeout
	default:
		dst.Payload, dst.Err = value.Value{}, &Rejection{errors.New(strings.Clone(m.Payload.Text()))}
	}
}

func (t *Turn) findAction(table, name string) *action {
	for _, a := range t.targets {
		if a != nil && a.Name == name && a.Table == table {
			return a
		}
	}
	a := t.runner.dir.actionByName[actionName{table, name}]
	if a == nil {
		_, err := t.runner.dir.app.Action(table, name)
		must(err)
	}
	t.targets[0], t.targets[1] = a, t.targets[0]
	return a
}

func checkName(noun, name string) {
	if len(name) > limit.Name {
		must(limit.Check(fmt.Sprintf("the name of the %s", noun), len(name), limit.Name))
	}
}
