package grain

import (
	"context"
	"time"

	"github.com/grainmill/grainmill/topic"
)

// pageBudget is about what the inlets of one app or subscription hold in all.
const pageBudget = 4 << 20

// inlet reads another shard's outbox.
type inlet struct {
	owner, shard uint32
	cursor       *topic.Cursor
	saved, done  uint64 // the cursor in the last epoch that was cut, and that has committed

	progress int64
	latest   int64 // of the events that it has been given
	wanted   int64

	pending *pendingPull
}

type pendingPull struct {
	cancel context.CancelFunc
	wants  bool // it is answered as soon as there is progress
}

// pull keeps one request under way for as long as the inlet has room.
func (d *Dispatcher) pull(in *inlet) {
	wants, size := in.wanted > in.progress, pageBudget/2/int(d.Shards)
	if in.pending != nil {
		if in.pending.wants || !wants {
			return
		}
		in.pending.cancel()
		in.pending = nil
	}
	if in.cursor.Buffered() >= size {
		return
	}
	ctx, cancel := context.WithCancel(d.life)
	pending := &pendingPull{cancel, wants}
	in.pending = pending
	p := Pull{Outbox: Outbox(in.owner, d.Home), Offset: in.cursor.Supplied(), Done: in.done, Known: in.progress, Wanted: in.wanted, PageBytes: size}
	go func() {
		defer cancel()
		if pulled, err := persist(ctx, func() (Pulled, error) { return d.Peers.Pull(ctx, in.shard, p) }); err == nil {
			_ = d.post(ctx, func() { in.take(pending, pulled) }) // if it fails, nobody wants the answer
		}
	}()
}

func (in *inlet) take(pending *pendingPull, pulled Pulled) {
	if in.pending != pending {
		return
	}
	in.cursor.Supply(pulled.Page)
	if n := len(pulled.Blocks); n > 0 {
		in.latest = pulled.Blocks[n-1].LastTime()
	}
	in.pending, in.progress = nil, max(in.progress, in.latest, pulled.Progress)
}

// persist asks until it has an answer or ctx ends. What keeps a shard from answering is reported there.
func persist[T any](ctx context.Context, ask func() (T, error)) (T, error) {
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		answer, err := ask()
		if err == nil {
			return answer, nil
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
}
