package grain

import (
	"context"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/meter"
	"github.com/grainmill/grainmill/topic"
)

// Work is what an action has done.
type Work struct {
	Turns                uint64 // that ended for good
	Failures, Rejections uint64 // attempts
	Latency              meter.Histogram
	Flows                map[uint32]uint64 // sends and publishes, by the id of the action or the topic
}

// Add adds another's counts.
func (w *Work) Add(other *Work) {
	w.Turns, w.Failures, w.Rejections = w.Turns+other.Turns, w.Failures+other.Failures, w.Rejections+other.Rejections
	w.Latency.Add(&other.Latency)
	if w.Flows == nil {
		w.Flows = map[uint32]uint64{}
	}
	for to, n := range other.Flows {
		w.Flows[to] += n
	}
}

func (m *Metrics) workOf(action uint32) *Work {
	if m.work == nil {
		m.work = map[uint32]*Work{}
	}
	if m.work[action] == nil {
		m.work[action] = new(Work)
	}
	return m.work[action]
}

// Work returns a copy of what each action has done, by its id.
func (m *Metrics) Work() map[uint32]*Work {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[uint32]*Work, len(m.work))
	for id, w := range m.work {
		all[id] = new(Work)
		all[id].Add(w)
	}
	return all
}

// Standing is one shard's share of an app's backlog. Those of all shards add up.
type Standing struct {
	Events, Bytes         map[uint32]uint64 // ever logged, by topic
	Lag, Taken            map[uint32]uint64 // events, by subscription
	Parked, Blocked, Dead int
}

// Standing asks no other shard, so it counts a forwarded event until its receiver says that it has it.
func (d *Dispatcher) Standing(ctx context.Context) (Standing, error) {
	return ask(ctx, d, func(reply func(Standing, error)) { reply(d.standing()) })
}

func (d *Dispatcher) standing() (Standing, error) {
	s := Standing{
		Events: map[uint32]uint64{}, Bytes: map[uint32]uint64{}, Lag: map[uint32]uint64{}, Taken: map[uint32]uint64{},
		Blocked: len(d.failing), Dead: d.dead.count,
	}
	for _, t := range d.App.Topics {
		end := d.Ledger.End(topic.Log(t.ID))
		s.Events[t.ID], s.Bytes[t.ID] = end.Offset, end.Bytes
	}
	for _, t := range d.tables {
		s.Parked += t.parked
	}
	for _, src := range d.sources {
		lag, taken := d.lag(src), src.cursor.Offset()
		if src.Scattered && d.Shards > 1 {
			traffic := d.traffic(src.ID, cell.Never)
			taken = 0
			for shard, sent := range traffic.Sent {
				log := Outbox(src.ID, uint32(shard))
				oldest, err := log.First(d.db, d.Ledger.End(log))
				if err != nil {
					return s, err
				}
				lag, taken = lag+sent-min(max(d.outboxes[log].done, oldest), sent), taken+traffic.Taken[shard]
			}
		}
		if src.Lanes > 0 {
			taken -= min(uint64(src.table.parked), taken)
		}
		s.Lag[src.ID], s.Taken[src.ID] = lag, taken
	}
	return s, nil
}
