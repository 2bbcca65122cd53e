package engine

import (
	"context"
	"sync"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/receipt"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Search says what to read of a query's window.
type Search struct {
	App, Query string
	Key        *string // of one partition; nil for all
	Filter     string  // a SiddhiQL condition on the query's input, or empty
	Limit      int     // 0 for all
}

// FoundPage is some events in the window of one partition.
type FoundPage struct {
	Key    string
	Events []query.Found
}

// A search of every partition asks this many at a time, so that they share a commit, and for this little at
// first, so that their answers fit in memory.
const (
	findAtOnce     = 128
	findFirstBytes = 64 << 10
)

// Find sends the events that a query's windows hold, partition by partition in key order. It reads each in
// a turn of its grain, and so after the events that have reached it.
func (e *Engine) Find(ctx context.Context, s Search, send func(FoundPage) error) error {
	a, err := e.App(s.App)
	if err != nil {
		return err
	}
	action, err := a.Query(s.Query)
	if err != nil {
		return err
	}
	if err := query.CheckFind(a, action, s.Filter); err != nil {
		return fault.Invalid.Errorf("%w", err)
	}
	f := &finder{Search: s, engine: e, action: action, send: send}
	if s.Key != nil {
		return f.read(ctx, []Entry{{Key: *s.Key}})
	}
	for from := ""; ; {
		page, err := e.Scan(ctx, s.App, action.Table, Range{From: from}, findAtOnce)
		if err == nil {
			err = f.read(ctx, page.Entries)
		}
		if from = page.Next; err != nil || from == "" || f.full() {
			return err
		}
	}
}

type finder struct {
	Search
	engine *Engine
	action *app.Action
	send   func(FoundPage) error
	sent   int
}

func (f *finder) full() bool { return f.Limit > 0 && f.sent >= f.Limit }

func (f *finder) read(ctx context.Context, partitions []Entry) error {
	first := query.FindRequest{Filter: f.Filter, Limit: f.Limit}
	if len(partitions) > 1 {
		first.Bytes = findFirstBytes
	}
	replies, errs := make([]query.FindReply, len(partitions)), make([]error, len(partitions))
	var asking sync.WaitGroup
	for i, p := range partitions {
		asking.Go(func() { replies[i], errs[i] = f.ask(ctx, p.Key, first) })
	}
	asking.Wait()
	for i, p := range partitions {
		reply, err := replies[i], errs[i]
		if err == nil && reply.Next > 0 && first.Bytes > 0 { // start again, so that a whole page is of one moment
			reply, err = f.ask(ctx, p.Key, query.FindRequest{Filter: f.Filter, Limit: f.Limit})
		}
		for err == nil {
			if err = f.deliver(p.Key, reply.Events); err != nil || reply.Next == 0 || f.full() {
				break
			}
			reply, err = f.ask(ctx, p.Key, query.FindRequest{Filter: f.Filter, Limit: f.Limit, Skip: reply.Next})
		}
		if err != nil || f.full() {
			return err
		}
	}
	return nil
}

func (f *finder) deliver(key string, events []query.Found) error {
	if f.Limit > 0 {
		events = events[:min(len(events), f.Limit-f.sent)]
	}
	if f.sent += len(events); len(events) == 0 {
		return nil
	}
	return f.send(FoundPage{key, events})
}

func (f *finder) ask(ctx context.Context, key string, request query.FindRequest) (reply query.FindReply, _ error) {
	payload, err := value.Marshal(request)
	if err != nil {
		return reply, err
	}
	id := f.engine.ids.or("")
	answer, err := withApp(ctx, f.engine, f.App, func(a *app.App) (value.Value, error) {
		if now, _ := a.Action(f.action.Table, f.action.Name); now == nil || now.ID != f.action.ID {
			return value.Value{}, fault.Refused.Errorf("a deploy has changed query %s", f.Query)
		}
		spec, key, err := locate(a, f.action.Table, key)
		if err != nil {
			return value.Value{}, err
		}
		return outcome(f.engine.ops.submit(ctx, f.engine.home(a, key), &grain.Request{
			ID: id, Receipt: receipt.Scope(receipt.ForCall, f.action.ID, id, key), Table: spec.ID, ReadOnly: true,
			Parts: []grain.Part{{Key: key, Message: wire.Message{Action: f.action.ID, Payload: payload}}},
		}))
	})
	if err != nil {
		return reply, err
	}
	err = answer.Decode(&reply)
	return reply, err
}

// refuseQueryTable keeps calls and writes from outside away from a query's partitions.
func refuseQueryTable(a *app.App, table string) error {
	for _, action := range a.Actions {
		if action.Table == table && action.Query != nil {
			return fault.Invalid.Errorf("table %s holds the windows of a query; append to the topic that it reads, or read them with find", table)
		}
	}
	return nil
}
