package grain

import (
	"fmt"
	"math"

	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
)

// answersJob checks what a result says of its job, since a plugin could send anything.
func (d *Dispatcher) answersJob(r *runner, res *wire.Result) bool {
	g := d.running(res.Slot)
	return g != nil && g.runner == r &&
		(res.Consumed == 0 || res.Consumed == g.jobBytes || wire.MessagePrefix(wire.View(g.front[:g.jobBytes]), res.Consumed) == res.Consumed) &&
		(res.Stop != wire.StopForeign || d.actions[res.Action] != nil)
}

// takeResults reads a few results ahead, so that their cache misses overlap.
func (d *Dispatcher) takeResults(r *runner, body *wire.Reader) {
	for body.More() && d.err == nil {
		n := 0
		for ; n < len(d.results) && body.More(); n++ {
			if body.Result(&d.results[n]); body.Err() != nil {
				return
			}
		}
		d.warmFor(d.results[:n])
		for i := 0; i < n && d.err == nil; i++ {
			d.takeResult(r, &d.results[i])
		}
		clear(d.results[:n])
	}
}

// warmFor loads the results' grains, and the heads that they are likely to write.
func (d *Dispatcher) warmFor(results []wire.Result) {
	var (
		someGrains [warm.Few]*grain
		someKeys   [warm.Few]string
		sum        uint64
	)
	grains, keys := someGrains[:0], someKeys[:0]
	for i := range results {
		if g := d.running(results[i].Slot); g != nil {
			grains = append(grains, g)
		}
	}
	warmGrains(grains)
	for _, g := range grains {
		if g.table == grains[0].table && g.key != "" {
			keys, sum = append(keys, g.key), sum+uint64(g.key[0])
		}
	}
	if warm.Keep(sum); len(keys) > 0 {
		grains[0].table.Open.Warm(keys)
		grains[0].table.grains.Guess(someGrains[:0], keys) // for their release
	}
}

// running returns the grain in a slot, or nil.
func (d *Dispatcher) running(slot int) *grain {
	if uint(slot) >= uint(len(d.slots)) {
		return nil
	}
	return d.slots[slot]
}

func (d *Dispatcher) takeResult(r *runner, res *wire.Result) {
	if !d.answersJob(r, res) {
		d.fail(fmt.Errorf("%s answered a job that it was not given", r.link.Name()))
		return
	}
	g := d.slots[res.Slot]
	d.cause = g.cause
	d.touch(g)
	d.takeEffects(g, res.Effects)
	d.tally.endJob(res.Turns)
	d.cause = 0
	d.freeSlot(res.Slot)
	d.consume(g, res.Consumed)
	if g.trouble != nil || res.Stop == wire.StopFailed || res.Stop == wire.StopHung {
		d.judge(g, res)
	}
	if res.Stop == wire.StopForeign {
		g.runner = d.actions[res.Action].runner
	} else if g.trouble == nil {
		g.runner = nil
	}
	if d.schedule(g); g.trouble == nil {
		d.release(g)
	}
}

// takeEffects adds the effects of a job's turns to the open epoch.
func (d *Dispatcher) takeEffects(g *grain, effects string) {
	var target *tableState
	const smallWrite = 24 // bytes
	if len(effects) > warm.Few*smallWrite {
		g.table.Open.Expect(g.key, len(effects)/smallWrite)
		warm.Text(effects[:min(len(effects), frameBytes)])
	}
	r := wire.NewReader(effects)
	for r.More() {
		switch effect := wire.Effect(r.Byte()); effect {
		case wire.EffectSend:
			id, key, message := r.Uint32(), r.Text(), r.Message()
			if r.Err() == nil {
				d.tally.flowed(wire.MessageAction(message))
			}
			if target == nil || target.ID != id {
				target = d.tables[id]
			}
			if target != nil { // a reply may outlive the table of its caller
				d.sendOn(target, key, message)
			}
		case wire.EffectCell:
			d.open.bytes += g.table.Open.Put(g.key, r.Text(), r.Value())
		case wire.EffectHead:
			d.open.bytes += g.table.Open.SetHead(g.key, r.Text())
		case wire.EffectClear:
			if span := (cell.Span{From: r.Text(), To: r.Text()}); span.From < span.To {
				d.open.bytes += g.table.Open.Clear(g.key, span)
			}
		case wire.EffectWake:
			d.moveWake(g, r.Time(), r.Time())
		case wire.EffectPublish:
			id := r.Uint32()
			d.tally.flowed(id)
			d.publish(g.table.group, id, &r)
		case wire.EffectRun, wire.EffectTook, wire.EffectFailure:
			d.tally.take(effect, &r)
		case wire.EffectReply:
			d.takeReply(r.Text(), wire.Outcome(r.Byte()), r.Value())
		case wire.EffectDead:
			d.bury(letter{table: g.table.ID, key: g.key, attempts: r.Int(), cause: r.Text(), message: r.Message()})
		case wire.EffectCount, wire.EffectGauge:
			d.open.metrics.record(effect == wire.EffectGauge, r.Text(), math.Float64frombits(r.Fixed()))
		default:
			r.Fail()
		}
	}
	if err := r.Err(); err != nil {
		d.fail(fmt.Errorf("effects from %s: %w", g.runner.link.Name(), err))
	}
}
