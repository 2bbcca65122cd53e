package grain

import (
	"cmp"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/radix"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// blockBytes is about the most that a reader must load to get at one published event.
const blockBytes = 128 << 10

// outgoing is what an epoch publishes to one topic.
type outgoing struct {
	stamped, kept packed // under the time of the commit, and under their turns' times
}

type packed struct {
	bytes  []byte
	events []extent
}

type extent struct {
	at         int64
	start, end uint32
}

// publish takes an event for a topic. It goes to the shard of its key, unless it keeps its turn's time: only
// the log of its own shard is sure to take it in order.
func (d *Dispatcher) publish(from *group, id uint32, r *wire.Reader) {
	before := r.Rest()
	var e wire.Event
	if r.Event(&e); !slices.ContainsFunc(d.App.Topics, func(t *app.Topic) bool { return t.ID == id }) {
		r.Fail()
		return
	}
	event := before[:len(before)-len(r.Rest())]
	if e.HasAt {
		from.openRows = true
	} else if shard := d.shardOf(d.topics[id].Placer(e.Key)); shard != d.Home {
		d.mailEvent(shard, id, event)
		return
	}
	d.open.log(topic.Log(id), event, e.HasAt, e.At)
}

// log stages an encoded event.
func (e *epoch) log(log topic.Log, event string, keepsTime bool, at int64) {
	out := e.published[log]
	if out == nil {
		if out = new(outgoing); e.published == nil {
			e.published = map[topic.Log]*outgoing{}
		}
		e.published[log] = out
	}
	p := &out.stamped
	if keepsTime {
		p = &out.kept
	}
	p.add(event, at)
	e.bytes += len(event)
}

func (p *packed) add(event string, at int64) {
	if cap(p.bytes)-len(p.bytes) < len(event) {
		p.bytes = slices.Grow(p.bytes, len(p.bytes)+len(event)) // append alone grows a large slice by a quarter
	}
	if len(p.events) == cap(p.events) {
		p.events = slices.Grow(p.events, len(p.events))
	}
	p.events = append(p.events, extent{at: at, start: uint32(len(p.bytes)), end: uint32(len(p.bytes) + len(event))})
	p.bytes = append(p.bytes, event...)
}

func (o *outgoing) appendBatches(batches []ledger.Published, log topic.Log) []ledger.Published {
	o.kept.sortByTime()
	return o.stamped.appendBatches(o.kept.appendBatches(batches, log, true), log, false)
}

// sortByTime merges the rows of different grains. Those of one grain keep their order.
func (p *packed) sortByTime() {
	if slices.IsSortedFunc(p.events, func(a, b extent) int { return cmp.Compare(a.at, b.at) }) {
		return
	}
	order := make([]radix.Item, len(p.events))
	for i, e := range p.events {
		order[i] = radix.Item{Rank: radix.RankInt(e.at), Ref: uint32(i)}
	}
	sorted := packed{bytes: make([]byte, 0, len(p.bytes)), events: make([]extent, 0, len(p.events))}
	for _, item := range radix.Sort(order) {
		e := p.events[item.Ref]
		sorted.add(wire.View(p.bytes[e.start:e.end]), e.at)
	}
	*p = sorted
}

func (p *packed) appendBatches(batches []ledger.Published, log topic.Log, keepsTime bool) []ledger.Published {
	first := 0
	for i, e := range p.events {
		if start := p.events[first].start; e.end-start >= blockBytes || i == len(p.events)-1 {
			events := topic.Batch{Events: wire.View(p.bytes[start:e.end]), Count: i + 1 - first, KeepsTime: keepsTime, LastTime: e.at}
			batches, first = append(batches, ledger.Published{Log: log, Events: events}), i+1
		}
	}
	return batches
}
