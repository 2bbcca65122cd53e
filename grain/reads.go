package grain

import (
	"cmp"
	"slices"

	"github.com/grainmill/grainmill/internal/link"
	"github.com/grainmill/grainmill/internal/warm"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/table"
)

const (
	// A request for this many cold grains is worth a goroutine.
	manyReads = 8
	// readers bounds those that are in Pebble at once. Several keep a disk busy, even on few processors.
	readers = 8
)

type read struct {
	wire.Read
	view *table.View
}

// answerReads answers a runner's request for pages.
func (d *Dispatcher) answerReads(r *runner, body *wire.Reader) {
	session := r.session
	frame := wire.AppendUint(wire.NewFrame(wire.FramePages, session.ID, 2*len(body.Rest())), body.Uint())
	reads := make([]read, 0, min(1+len(body.Rest())/12, 256))
	for body.More() {
		q := body.Read()
		t := d.tables[q.Table]
		if t == nil {
			body.Fail()
			return
		}
		if shard := d.shardOf(q.Key); shard != d.Home { // a lookup, which comes alone
			go d.lookUp(session, frame, shard, q)
			return
		}
		if reads = append(reads, read{q, &t.View}); q.Committed {
			reads[len(reads)-1].view = t.Committed()
		}
	}
	if len(reads) < manyReads || !unchanged(reads) {
		if err := d.sendPages(session, frame, reads); err != nil {
			d.fail(err)
		}
		return
	}
	// These grains wait for their pages, so nothing can write them meanwhile.
	committed := reads[0].view.Committed()
	for i := range reads {
		reads[i].view = committed
	}
	d.background.Go(func() {
		d.reading <- struct{}{}
		err := d.sendPages(session, frame, reads)
		if <-d.reading; err != nil {
			_ = d.post(d.life, func() { d.fail(err) }) // it may have ended
		}
	})
}

// unchanged reports whether the reads are of one table, and of grains that Pebble holds whole.
func unchanged(reads []read) bool {
	view := reads[0].view
	for some := range slices.Chunk(reads, warm.Few) {
		var keys [warm.Few]string
		for i, q := range some {
			if keys[i] = q.Key; q.view != view || q.Committed {
				return false
			}
		}
		if !view.Unchanged(keys[:len(some)]) {
			return false
		}
	}
	return true
}

// sendPages answers as many of the reads as fit in a frame; the runner asks again for the rest.
func (d *Dispatcher) sendPages(session *link.Session, frame []byte, reads []read) (err error) {
	pager := table.NewPager(d.db)
	for i := 0; i < len(reads) && len(frame) < 4*frameBytes && err == nil && d.life.Err() == nil; i++ {
		frame, err = pager.AppendPage(frame, reads[i].view, reads[i].Read)
	}
	if err = cmp.Or(err, pager.Close()); err == nil {
		session.Send(frame)
	}
	return err
}

// lookUp answers a runner's read of another shard. It runs beside the dispatcher's goroutine.
func (d *Dispatcher) lookUp(session *link.Session, frame []byte, shard uint32, q wire.Read) {
	page, err := persist(d.life, func() ([]byte, error) { return d.Peers.Page(d.life, shard, q) })
	if err == nil {
		session.Send(append(frame, page...))
	}
}
