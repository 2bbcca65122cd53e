// Package simulate runs a file of timed events through an app on a virtual clock.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strconv"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/virtual"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Published is an event that the app published. At is when it was logged, and Time the time that it carries.
type Published struct {
	Topic   string            `json:"topic"`
	At      int64             `json:"at"`
	Time    int64             `json:"time"`
	Key     value.Value       `json:"key"`
	Expired bool              `json:"expired"`
	Payload value.Value       `json:"payload"`
	Headers map[string]string `json:"headers,omitempty"`
}

// Outcome is what an app had done by the end.
type Outcome struct {
	Published []Published // by At, then by the order of the app's topics, then as logged
	Dead      []engine.DeadLetter
	Status    *engine.Status
}

// Run logs each input at its time, and runs the clock on to until. What handlers log or print goes to log.
func Run(ctx context.Context, d engine.Deployment, inputs []Input, until int64, log io.Writer) (_ *Outcome, err error) {
	config := virtual.Config{Start: until, Output: log, Logger: slog.New(slog.NewTextHandler(log, nil))}
	if len(inputs) > 0 {
		config.Start = inputs[0].At
	}
	if len(d.Binaries) > 0 {
		if config.Dir, err = os.MkdirTemp("", "grainmill-simulate-"); err != nil {
			return nil, err
		}
		defer os.RemoveAll(config.Dir)
	}
	n, err := virtual.Open(config)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, n.Close()) }()
	if err := n.Deploy(ctx, d); err != nil {
		return nil, err
	}
	if err := feed(ctx, n, inputs, until); err != nil {
		return nil, err
	}
	return collect(ctx, n)
}

func feed(ctx context.Context, n *virtual.Node, inputs []Input, until int64) error {
	move := n.Advance
	if ignoresBacklog(n.App, inputs) {
		move = n.Jump
		// The last event is appended as usual, which brings the log's clock up to the others.
		ahead := max(len(inputs)-1, 0)
		if err := preload(ctx, n, inputs[:ahead]); err != nil {
			return err
		}
		inputs = inputs[ahead:]
	}
	for i, in := range inputs {
		if in.At > n.Now() {
			if err := move(ctx, in.At); err != nil {
				return err
			}
		}
		if mayPublish(n.App, in.Topic) {
			in.ID = strconv.Itoa(i) // no published event has one
		}
		if err := cmp.Or(ctx.Err(), n.Add(ctx, in.Topic, &in.Event)); err != nil {
			return err
		}
	}
	return move(ctx, until)
}

// preload logs events in a few large blocks, while the clock stands still.
func preload(ctx context.Context, n *virtual.Node, inputs []Input) error {
	const blockBytes = 256 << 10
	for _, spec := range n.App.Topics {
		var (
			block  topic.Batch
			packed []byte
		)
		for i, in := range inputs {
			if in.Topic == spec.Name {
				in.HasAt = true
				packed, block.Count, block.LastTime = wire.AppendEvent(packed, &in.Event), block.Count+1, in.At
			}
			if len(packed) >= blockBytes || i == len(inputs)-1 && block.Count > 0 {
				block.Events = wire.View(packed)
				if err := n.Preload(ctx, n.App, topic.Log(spec.ID), block); err != nil {
					return err
				}
				block, packed = topic.Batch{}, packed[:0]
			}
		}
	}
	return nil
}

// ignoresBacklog reports whether the app gives the same events if the clock does not wait for it. Queries
// do, as they go by the log's time, but a handler reads the clock and publishes under it, and a ttl counts from it.
func ignoresBacklog(a *app.App, inputs []Input) bool {
	return !slices.ContainsFunc(a.Actions, func(x *app.Action) bool { return x.Type == app.TypeGo || x.ErrorTopic != "" }) &&
		!slices.ContainsFunc(a.Tables, func(t *app.Table) bool { return t.TTL > 0 }) &&
		!slices.ContainsFunc(inputs, func(in Input) bool { return mayPublish(a, in.Topic) })
}

func mayPublish(a *app.App, topic string) bool {
	return slices.ContainsFunc(a.Actions, func(x *app.Action) bool {
		return x.Type == app.TypeGo || x.ErrorTopic == topic || slices.Contains(x.KeepsTime, topic)
	})
}

func collect(ctx context.Context, n *virtual.Node) (_ *Outcome, err error) {
	o := new(Outcome)
	if o.Status, err = n.Settle(ctx); err != nil {
		return nil, err
	}
	for _, topic := range n.App.Topics {
		if !mayPublish(n.App, topic.Name) {
			continue
		}
		events, err := n.Events(ctx, topic.Name)
		if err != nil {
			return nil, err
		}
		for _, e := range events {
			if e.ID == "" {
				o.Published = append(o.Published, Published{topic.Name, e.At, e.Time, topic.KeyType.Value(e.Key), e.Expired, e.Payload, e.Headers.Map()})
			}
		}
	}
	slices.SortStableFunc(o.Published, func(a, b Published) int { return cmp.Compare(a.At, b.At) })
	o.Dead, err = n.Dead(ctx)
	return o, err
}
