package engine

import (
	"context"
	"slices"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Start says where a read begins. The zero Start is the oldest event.
type Start struct {
	Now      bool
	Time     *int64
	Position string
}

// LoggedEvent is an event that was read from a topic.
type LoggedEvent struct {
	wire.Event
	Position string // a read from here goes on with the next event
}

// EventPage is some events in order.
type EventPage struct {
	Events   []LoggedEvent
	Position string // a read from here goes on after this page
}

// Read sends a topic's committed events, a page at a time. The first page comes at once, even if it is
// empty. It ends at the end that the topic had when it began, or if it follows, when ctx does. Events that
// retention has removed are stepped over. The shards' events are merged by time, as far as they have come.
func (e *Engine) Read(ctx context.Context, appName, topicName string, from Start, follow bool, send func(EventPage) error) error {
	ctx, cancel := notify.Both(ctx, e.life)
	defer cancel()
	r, err := withApp(ctx, e, appName, func(a *app.App) (*reader, error) { return e.openReader(ctx, a, topicName, from) })
	if err != nil {
		return err
	}
	stillThere := func(a *app.App) bool { now, _ := a.Topic(topicName); return now != nil && now.ID == uint32(r.log) }
	for first := true; ctx.Err() == nil; first = false {
		page, atEnd, err := r.page(ctx)
		if from.Time != nil { // it may lie ahead
			page.Events = slices.DeleteFunc(page.Events, func(e LoggedEvent) bool { return e.At < *from.Time })
		}
		if err == nil && (first || len(page.Events) > 0) {
			err = send(page)
		}
		if err != nil || atEnd && !follow {
			return err
		}
		if atEnd {
			r.watchEnds(ctx)
			grown, err := await(ctx, e, appName, r.grown, stillThere)
			for ; err == nil; grown = <-r.grown {
				r.ends[grown.shard], r.watched[grown.shard], err = grown.end, false, grown.err
				if len(r.grown) == 0 {
					break
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return context.Cause(ctx)
}

// await waits for news, for as long as what is being followed is still part of its app.
func await[T any](ctx context.Context, e *Engine, appName string, news <-chan T, stillThere func(*app.App) bool) (none T, _ error) {
	for {
		changed := e.changed.Next()
		state := e.node.Catalog()
		if entry := state.App(appName); entry == nil {
			return none, noSuchApp(state, appName)
		} else if !stillThere(entry.App) {
			return none, fault.NotFound.Errorf("a deploy of %s has removed what was being followed", appName)
		}
		select {
		case item := <-news:
			return item, nil
		case <-changed:
		case <-ctx.Done():
			return none, context.Cause(ctx)
		}
	}
}

// reader has a cursor in each shard's log. It outlives versions of the app, so its targets name none.
type reader struct {
	engine  *Engine
	log     topic.Log
	cursors []*topic.Cursor
	ends    []uint64
	watched []bool
	grown   chan growth
}

type growth struct {
	shard int
	end   uint64
	err   error
}

func (e *Engine) openReader(ctx context.Context, a *app.App, topicName string, from Start) (*reader, error) {
	spec, err := a.Topic(topicName)
	if err != nil {
		return nil, err
	}
	r := &reader{engine: e, log: topic.Log(spec.ID), watched: make([]bool, e.shards()), grown: make(chan growth, e.shards())}
	spans, err := e.seek(ctx, a, r.log, from)
	for _, s := range spans {
		r.cursors, r.ends = append(r.cursors, r.log.Cursor(s.From)), append(r.ends, s.End)
	}
	return r, err
}

func (r *reader) page(ctx context.Context) (page EventPage, atEnd bool, _ error) {
	offsets := make([]uint64, len(r.cursors))
	for room := newPageRoom(0); ; {
		var next *wire.Event
		from := 0
		for shard, c := range r.cursors {
			event, err := r.peek(ctx, shard)
			if err != nil {
				return page, false, err
			}
			if offsets[shard] = c.Offset(); event != nil && (next == nil || event.At < next.At) {
				next, from = event, shard
			}
		}
		if next == nil || !room.take(len(next.Key)+len(next.Headers)+value.Size(next.Payload)) {
			page.Position = formatPosition(r.log, offsets)
			return page, next == nil, nil
		}
		offsets[from]++
		page.Events = append(page.Events, LoggedEvent{*next, formatPosition(r.log, offsets)})
		r.cursors[from].Advance()
	}
}

func (r *reader) peek(ctx context.Context, shard int) (*wire.Event, error) {
	for c := r.cursors[shard]; ; {
		if event, err := c.Next(); event != nil || err != nil || c.Supplied() >= r.ends[shard] {
			return event, err
		}
		page, err := r.engine.ops.fetch(ctx, target{Shard: uint32(shard)}, fetchPart{r.log, c.Supplied(), r.ends[shard]})
		if err != nil {
			return nil, err
		}
		c.Supply(page)
	}
}

// watchEnds has each shard tell grown when its log has grown.
func (r *reader) watchEnds(ctx context.Context) {
	for shard, end := range r.ends {
		if !r.watched[shard] {
			r.watched[shard] = true
			go func() {
				end, err := r.engine.ops.awaitEnd(ctx, target{Shard: uint32(shard)}, fetchPart{Log: r.log, From: end})
				r.grown <- growth{shard, end, err}
			}()
		}
	}
}

type fetchPart struct {
	Log      topic.Log
	From, To uint64
}

// fetch needs no barrier, since To is known to have committed.
func (l *leader) fetch(_ context.Context, _ target, q fetchPart) (topic.Page, error) {
	if l.Ledger.End(q.Log).Offset < q.To { // then it has been deposed, and does not know yet
		return topic.Page{}, fault.ErrMoved
	}
	return q.Log.Fetch(l.DB(), q.From, q.To, pageBytes/4)
}

func (l *leader) awaitEnd(ctx context.Context, _ target, q fetchPart) (uint64, error) {
	grown, stop := l.Ledger.Listen(q.Log)
	defer stop()
	for l.Ledger.End(q.Log).Offset <= q.From {
		select {
		case <-grown:
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	return l.Ledger.End(q.Log).Offset, nil
}
