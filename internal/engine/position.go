package engine

import (
	"context"
	"encoding/base64"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// A position is the topic's id and then an offset for each shard.
func formatPosition(log topic.Log, offsets []uint64) string {
	b := wire.AppendUint(make([]byte, 0, 64), uint64(log))
	for _, offset := range offsets {
		b = wire.AppendUint(b, offset)
	}
	return base64.RawURLEncoding.EncodeToString(b)
}

// ClampPosition returns a stored position with no offset past the end of its shard's log.
func ClampPosition(position string, end func(shard int, log topic.Log) uint64, shards int) string {
	raw, _ := base64.RawURLEncoding.DecodeString(position) // it was checked when it was stored
	r := wire.NewReader(string(raw))
	log, offsets := topic.Log(r.Uint()), make([]uint64, shards)
	for i := range offsets {
		offsets[i] = min(r.Uint(), end(i, log))
	}
	return formatPosition(log, offsets)
}

type seekPart struct {
	Log  topic.Log
	Time *int64
}

// span is where a read of one shard's log starts, and where the log ends.
type span struct{ From, End uint64 }

func (e *Engine) seek(ctx context.Context, a *app.App, log topic.Log, from Start) ([]span, error) {
	spans, err := e.ops.seek.onAll(ctx, e, a, seekPart{log, from.Time})
	switch {
	case err != nil:
	case from.Position != "":
		raw, err := base64.RawURLEncoding.DecodeString(from.Position)
		r := wire.NewReader(string(raw))
		valid := r.Uint() == uint64(log)
		for i := range spans {
			spans[i].From = r.Uint()
			valid = valid && spans[i].From <= spans[i].End
		}
		if !valid || err != nil || r.Err() != nil || r.More() {
			return nil, fault.Invalid.Errorf("%q is not a position in this topic", from.Position)
		}
	case from.Now:
		for i := range spans {
			spans[i].From = spans[i].End
		}
	}
	return spans, err
}

func (l *leader) seek(ctx context.Context, _ target, q seekPart) (s span, err error) {
	if err := l.confirm(ctx); err != nil {
		return s, err
	}
	end := l.Ledger.End(q.Log)
	if s.End = end.Offset; q.Time != nil {
		s.From, err = q.Log.SeekTime(l.DB(), end, *q.Time)
	}
	return s, err
}

// consumerPart stores a consumer's position, or with none reads it.
type consumerPart struct {
	Log            topic.Log
	Name, Position string
}

// CommitPosition stores how far a named consumer has read.
func (e *Engine) CommitPosition(ctx context.Context, appName, topicName, consumer, position string) error {
	if position == "" {
		return fault.Invalid.Errorf("the position is empty")
	}
	_, err := e.consumer(ctx, appName, topicName, consumerPart{Name: consumer, Position: position})
	return err
}

// Position returns what CommitPosition stored, which is empty if it has stored nothing.
func (e *Engine) Position(ctx context.Context, appName, topicName, consumer string) (string, error) {
	return e.consumer(ctx, appName, topicName, consumerPart{Name: consumer})
}

func (e *Engine) consumer(ctx context.Context, appName, topicName string, q consumerPart) (string, error) {
	return withApp(ctx, e, appName, func(a *app.App) (string, error) {
		spec, err := a.Topic(topicName)
		if err != nil {
			return "", err
		}
		if q.Name == "" || len(q.Name) > limit.Name {
			return "", fault.Invalid.Errorf("a consumer's name must have 1 to %d bytes", limit.Name)
		}
		if q.Log = topic.Log(spec.ID); q.Position != "" {
			if _, err := e.seek(ctx, a, q.Log, Start{Position: q.Position}); err != nil {
				return "", err
			}
		}
		return e.ops.consumer(ctx, e.home(a, q.Name), q)
	})
}

func (l *leader) consumer(ctx context.Context, _ target, q consumerPart) (string, error) {
	key := append(keys.Consumers.Of(uint32(q.Log)), q.Name...)
	if q.Position != "" {
		var b pebble.Batch
		keys.Set(&b, key, []byte(q.Position))
		_, err := l.commit(ctx, ledger.Write(l.engine.now(), &b))
		return "", err
	}
	if err := l.confirm(ctx); err != nil {
		return "", err
	}
	return keys.Get(l.DB(), key)
}
