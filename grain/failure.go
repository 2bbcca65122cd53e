package grain

import (
	"container/heap"
	"context"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/wire"
)

// The back-off doubles from the first pause to the last, in milliseconds.
const (
	firstPause = 20
	lastPause  = 30_000
)

// failure is why a grain is blocked. It is stored with the grain's mailbox.
type failure struct {
	Attempts int
	Tag      uint64
	Action   uint32
	Since    int64
	Error    string
}

// trouble is all that is out of the ordinary about a grain.
type trouble struct {
	failure
	retryAt     int64
	attemptedIn uint64 // the wait that its last failed attempt began after
	attemptIn   uint64 // the same for the running one

	// These hold until trialBytes of its messages have taken effect.
	trialBytes int
	single     bool // its turns run one to a job
	suspect    bool // one of them may have ended the plugin
	verdict    string
	verdictTag uint64
	final      bool

	charged  bool // the running job carries a verdict
	crasher  bool // its last attempt ended the plugin
	setAside []func()
}

type failures struct {
	failing map[*grain]struct{}
	retries retryQueue
	waits   uint64 // begun so far
}

func (g *grain) troubled() *trouble {
	if g.trouble == nil {
		g.trouble = new(trouble)
	}
	return g.trouble
}

func (d *Dispatcher) describeTrouble(g *grain, job *wire.Job) {
	t := g.trouble
	t.charged, t.attemptIn = t.verdict != "", d.waits
	job.Single = t.single || t.crasher
	job.Retry = &wire.Retry{Tag: t.Tag, Attempts: t.Attempts, Verdict: t.verdict, VerdictTag: t.verdictTag, Final: t.final}
	g.runner.tookOff(g)
}

// judge updates a grain's trouble after a job.
func (d *Dispatcher) judge(g *grain, res *wire.Result) {
	t := g.troubled()
	moved := res.Turns > 0 || res.Consumed > 0
	if moved {
		d.unblock(g)
	}
	failed := res.Stop == wire.StopFailed
	if t.trialBytes -= res.Consumed; t.charged && (failed || moved && (t.verdictTag == 0 || t.final)) || t.trialBytes <= 0 && moved {
		t.verdict, t.final, t.trialBytes = "", false, 0
	}
	if t.trialBytes <= 0 || failed || res.Stop == wire.StopForeign {
		t.single = false
		g.runner.acquit(g)
	}
	switch res.Stop {
	case wire.StopFailed:
		t.crasher = t.crasher && t.charged
		d.block(g, res)
	case wire.StopHung:
		if t.trialBytes = g.jobBytes; res.Tag == 0 {
			t.single = true
		} else if !t.final {
			t.verdict, t.verdictTag = strings.Clone(res.Error), res.Tag
		}
		d.Logger.Error("a turn does not stop", "app", d.App.Name, "table", g.table.spec.Name, "key", g.key, "error", res.Error)
		g.runner.link.Restart()
	}
	switch {
	case t.Attempts == 0 && t.trialBytes <= 0:
		g.trouble = nil
	case t.Attempts > 0 && (!failed || t.final):
		d.makeReady(g)
	}
}

func (d *Dispatcher) block(g *grain, res *wire.Result) {
	d.readClock() // the round began before the attempt did
	t := g.trouble
	if t.Attempts == 0 || t.Tag != res.Tag {
		t.failure = failure{Tag: res.Tag, Action: res.Action, Since: d.now}
	}
	t.Attempts++
	t.Error, t.attemptedIn = strings.Clone(res.Error), t.attemptIn
	t.retryAt = d.now + min(int64(firstPause)<<min(t.Attempts-1, 20), lastPause)
	heap.Push(&d.retries, retry{t.retryAt, g, t})
	d.failing[g] = struct{}{}
	if g.frontParked() {
		d.dropFront(g)
	}
	if t.Attempts == 1 && len(d.failing) <= maxListed {
		d.Logger.Warn("a turn failed and will be retried", "app", d.App.Name, "table", g.table.spec.Name, "key", g.key,
			"action", d.actionName(res.Action), "error", t.Error)
	}
}

func (d *Dispatcher) unblock(g *grain) {
	t := g.trouble
	for _, done := range t.setAside {
		d.afterCommit(done)
	}
	if t.final && !t.charged { // the message took effect before it could be set aside
		t.verdict, t.final = "", false
	}
	t.failure, t.crasher, t.setAside = failure{}, false, nil
	delete(d.failing, g)
}

func (d *Dispatcher) actionName(id uint32) string {
	if a := d.actions[id]; a != nil {
		return a.Name
	}
	return ""
}

// retryNow cuts a blocked grain's back-off short.
func (d *Dispatcher) retryNow(g *grain) {
	if g.place == resting && g.class == blocked {
		d.makeReady(g)
	}
}

// RetryNow is retryNow for any goroutine. It does not wait for the attempt.
func (d *Dispatcher) RetryNow(ctx context.Context, table uint32, key string) error {
	return d.post(ctx, func() {
		if g := d.tables[table].grains.Find(key); g != nil {
			d.retryNow(g)
		}
	})
}

func (d *Dispatcher) retryDue() {
	for d.nextRetry() <= d.now {
		if r := heap.Pop(&d.retries).(retry); r.grain.trouble == r.trouble && r.trouble.retryAt == r.at {
			d.retryNow(r.grain)
		}
	}
}

func (d *Dispatcher) nextRetry() int64 {
	if len(d.retries) == 0 {
		return cell.Never
	}
	return d.retries[0].at
}

// SetAside makes a dead letter of the message that blocks a grain, so that the grain goes on.
func (d *Dispatcher) SetAside(ctx context.Context, table uint32, key string) error {
	_, err := ask(ctx, d, func(reply func(struct{}, error)) {
		g := d.tables[table].grains.Find(key)
		if g == nil || g.class != blocked {
			reply(struct{}{}, fault.Refused.Errorf("grain %q of table %s is not blocked", key, d.tables[table].spec.Name))
			return
		}
		t := g.trouble
		t.verdict, t.verdictTag, t.final, t.charged = t.Error, t.Tag, true, false
		t.setAside = append(t.setAside, func() { reply(struct{}{}, nil) })
		d.retryNow(g)
	})
	return err
}

type retry struct {
	at      int64
	grain   *grain
	trouble *trouble // if it is no longer the grain's, the entry is stale
}

type retryQueue []retry

func (q retryQueue) Len() int           { return len(q) }
func (q retryQueue) Less(i, j int) bool { return q[i].at < q[j].at }
func (q retryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *retryQueue) Push(x any)        { *q = append(*q, x.(retry)) }

func (q *retryQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
