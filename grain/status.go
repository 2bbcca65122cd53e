package grain

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
)

// maxListed is the most blocked grains that a status names.
const maxListed = 100

// Status says what an app has left to do. Times are in Unix milliseconds.
type Status struct {
	Subscriptions []SubscriptionStatus
	Tables        []TableStatus
	Blocked       []Blocked // the longest blocked
	BlockedCount  int
	DeadCount     int
	Callers       int      // clients that wait for a reply
	NextTimer     int64    // when a timer or a ttl is next due, or cell.Never
	NextRetry     int64    // likewise for a blocked grain
	Problems      []string // plugins that do not start
	Mail          Traffic  // blocks of sends and publishes
	UnderWay      bool     // once merged: a shard has yet to take what another has sent
	Stuck         bool     // so many grains are blocked that no more is admitted
}

// SubscriptionStatus is how far a subscription is behind.
type SubscriptionStatus struct {
	Name, Topic, Table, Action string
	Lag                        uint64 // events that have not reached a mailbox, or for a sink its endpoint
	Forwarded                  Traffic
}

// TableStatus is what waits at a table's grains.
type TableStatus struct {
	Name   string
	Parked int // messages that slow or blocked grains have on disk
}

// Blocked is a grain whose first message keeps failing.
type Blocked struct {
	Table, Key, Action, Error string
	Attempts                  int
	Since, RetryAt            int64
}

// Status returns the app's status.
func (d *Dispatcher) Status(ctx context.Context) (*Status, error) {
	return ask(ctx, d, func(reply func(*Status, error)) { reply(d.status(cell.Never), nil) })
}

func (d *Dispatcher) status(upTo int64) *Status {
	s := &Status{BlockedCount: len(d.failing), DeadCount: d.dead.count, NextTimer: d.nextWake(-cell.Never), NextRetry: cell.Never}
	s.Mail, s.Stuck = d.traffic(d.App.ID, upTo), d.load[slow].grains+d.load[blocked].grains >= limit.WaitingGrains
	for _, src := range d.sources {
		s.Subscriptions = append(s.Subscriptions, SubscriptionStatus{src.Name, src.Topic, src.Table, src.Action, d.lag(src), d.traffic(src.ID, upTo)})
	}
	for _, spec := range d.App.Tables {
		s.Tables = append(s.Tables, TableStatus{spec.Name, d.tables[spec.ID].parked})
	}
	for _, c := range d.byReceipt {
		s.Callers += len(c.attempts)
	}
	for _, r := range d.runners {
		if err := r.link.Trouble(); err != nil {
			s.Problems = append(s.Problems, err.Error())
		}
	}
	for g := range d.failing {
		t := g.trouble
		s.NextRetry = min(s.NextRetry, t.retryAt)
		b := Blocked{g.table.spec.Name, g.key, d.actionName(t.Action), t.Error, t.Attempts, t.Since, t.retryAt}
		if i, _ := slices.BinarySearchFunc(s.Blocked, b, longestFirst); i < maxListed {
			s.Blocked = slices.Insert(s.Blocked[:min(len(s.Blocked), maxListed-1)], i, b)
		}
	}
	return s
}

func (d *Dispatcher) lag(src *source) uint64 {
	lag := d.ends[src.index].Offset - src.cursor.Offset()
	if src.Lanes > 0 { // its table holds nothing else
		lag += uint64(src.table.parked)
	}
	return lag
}

func longestFirst(a, b Blocked) int {
	return cmp.Or(cmp.Compare(a.Since, b.Since), strings.Compare(a.Table, b.Table), strings.Compare(a.Key, b.Key))
}

// Merge returns the status of an app from that on each of its shards.
func Merge(shards []*Status) *Status {
	s := *shards[0]
	s.Subscriptions, s.Tables, s.Blocked = slices.Clone(s.Subscriptions), slices.Clone(s.Tables), slices.Clone(s.Blocked)
	for _, other := range shards[1:] {
		for i, sub := range other.Subscriptions {
			s.Subscriptions[i].Lag += sub.Lag
		}
		for i, t := range other.Tables {
			s.Tables[i].Parked += t.Parked
		}
		s.Blocked, s.Problems = append(s.Blocked, other.Blocked...), slices.Concat(s.Problems, other.Problems)
		s.BlockedCount, s.DeadCount, s.Callers = s.BlockedCount+other.BlockedCount, s.DeadCount+other.DeadCount, s.Callers+other.Callers
		s.NextTimer, s.NextRetry, s.Stuck = min(s.NextTimer, other.NextTimer), min(s.NextRetry, other.NextRetry), s.Stuck || other.Stuck
	}
	s.UnderWay = underWay(shards, func(s *Status) Traffic { return s.Mail }) > 0
	for i := range s.Subscriptions {
		forwarded := underWay(shards, func(s *Status) Traffic { return s.Subscriptions[i].Forwarded })
		s.Subscriptions[i].Lag, s.UnderWay = s.Subscriptions[i].Lag+forwarded, s.UnderWay || forwarded > 0
	}
	slices.SortFunc(s.Blocked, longestFirst)
	s.Blocked, s.Problems = s.Blocked[:min(len(s.Blocked), maxListed)], slices.Compact(slices.Sorted(slices.Values(s.Problems)))
	return &s
}

// Traffic is how far a shard has filled its outboxes, and read those of others, by shard.
type Traffic struct{ Sent, Taken []uint64 }

// underWay sums what has been sent and not taken, given each shard's traffic.
func underWay(shards []*Status, traffic func(*Status) Traffic) (total uint64) {
	for from, sender := range shards {
		for to, sent := range traffic(sender).Sent {
			total += sent - min(traffic(shards[to]).Taken[from], sent)
		}
	}
	return total
}
