package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/fault"
)

const (
	readAhead      = 4 << 20 // bytes that a stream holds while its last batch is being stored
	attemptTimeout = 30 * time.Second
	maxStrays      = 100 // messages with a wrong name at the start of a stream, which show that no right one will come
)

var errClosing = fault.Unavailable.Errorf("the source is stopping")

// consume stores the messages of a stream as they come: those that arrive during one commit share the next.
//
// Siddhi's sink opens one stream for good and never another, so it is ended only for what no later message
// could cure. A bad message becomes a dead letter, and shows in the status once the client has closed.
func (c *call) consume() (frame.Frame, error) {
	frames, room := api.NewOutbox[frame.Frame](), semaphore.NewWeighted(readAhead)
	ctx, finish := context.WithCancelCause(context.Background())
	defer finish(nil)
	defer context.AfterFunc(c.life, func() { finish(errClosing) })()
	go func() { // RecvMsg ends when the handler returns
		for ctx.Err() == nil {
			var f frame.Frame
			err := c.stream.RecvMsg(&f)
			size := min(len(f)+64, readAhead)
			if err == nil {
				err = room.Acquire(ctx, int64(size))
			}
			if err != nil {
				finish(err)
				return
			}
			frames.Put(f, size)
		}
	}()
	in := &intake{call: c}
	for {
		batch, size := frames.Take(ctx.Done())
		if len(batch) == 0 {
			break
		}
		if err := in.take(batch); err != nil {
			return nil, err
		}
		room.Release(int64(size))
	}
	switch err := context.Cause(ctx); {
	case !errors.Is(err, io.EOF):
		return nil, err
	case len(in.strays) > 0:
		return nil, in.strayCause
	case in.refused == 0:
		return nil, nil
	case in.count == 1:
		return nil, fault.Invalid.Errorf("%w; the message is kept as a dead letter", in.firstCause)
	}
	return nil, fault.Invalid.Errorf("%d of %d messages are dead letters, and the others were stored; the first: %w", in.refused, in.count, in.firstCause)
}

// intake gathers the events and the dead letters of consecutive messages to one inlet.
type intake struct {
	*call
	inlet   *inlet
	packed  []byte
	held    []held
	letters []byte

	// Strays came before any message had named an inlet, so there is as yet no app to keep their dead letters.
	strays     []arrival
	strayBytes int
	strayCause error

	count, refused int
	firstCause     error
}

// arrival is a message that has been opened.
type arrival struct {
	message
	frame frame.Frame
	cause error // why it could not be read
}

// held is a message whose events are in intake.packed.
type held struct {
	message
	start, end int
}

func (in *intake) take(batch []frame.Frame) error {
	in.sources.catchUp()
	for _, f := range batch {
		in.count++
		m, cause := in.open(f)
		if err := in.add(arrival{m, f, cause}); err != nil {
			return cmp.Or(in.flush(), err)
		}
	}
	return in.flush()
}

func (in *intake) add(a arrival) error {
	m, f, cause := a.message, a.frame, a.cause
	target, err := in.route(&m)
	switch class := fault.ClassOf(err); {
	case err == nil:
	case class != fault.NotFound && class != fault.Refused:
		return cmp.Or(cause, err)
	case in.inlet == nil:
		return in.holdStray(a, cmp.Or(cause, err))
	default: // it has no app of its own, so it joins the dead letters of the message before it
		return in.refuse(&m, cmp.Or(cause, err), true)
	}
	if strays := in.strays; len(strays) > 0 { // a deploy since may have made their names right
		in.inlet, in.strays = target, nil
		for _, stray := range strays {
			if err := in.add(stray); err != nil {
				return err
			}
		}
	}
	// A conflict of ids may leave a batch stored in some shards, and only events with ids can safely be sent again.
	mixes := len(in.held) > 0 && (in.held[0].id == "") != (m.id == "")
	if target != in.inlet || mixes || len(in.packed)+len(f) > api.BatchBytes || target.Action != "" {
		if err := in.flush(); err != nil {
			return err
		}
		in.inlet = target
	}
	if cause = cmp.Or(cause, in.checkSize(target, f)); cause != nil {
		return in.refuse(&m, cause, true)
	}
	start := len(in.packed)
	if in.packed, cause = target.pack(in.packed, &m); cause != nil {
		return in.refuse(&m, cause, false)
	}
	in.held = append(in.held, held{m, start, len(in.packed)})
	return nil
}

func (in *intake) holdStray(a arrival, cause error) error {
	if in.strayCause == nil {
		in.strayCause = cause
		in.sources.Logger.Warn("a stream begins with a message that no source takes", "error", cause)
	}
	in.strays, in.strayBytes = append(in.strays, a), in.strayBytes+len(a.frame)
	if len(in.strays) >= maxStrays || in.strayBytes > readAhead {
		return in.strayCause
	}
	return nil
}

func (in *intake) refuse(m *message, cause error, final bool) error {
	in.refused, in.firstCause = in.refused+1, cmp.Or(in.firstCause, cause)
	if len(in.letters)+len(m.body) > api.BatchBytes {
		if err := in.bury(); err != nil {
			return err
		}
	}
	in.letters = in.inlet.appendLetter(in.letters, m, cause, final)
	return nil
}

func (in *intake) flush() error {
	err := in.store(in.held)
	clear(in.held)
	in.packed, in.held = nil, in.held[:0] // the engine may keep what it was given
	if err != nil {
		return err
	}
	return in.bury()
}

// store halves a batch that the engine refuses, until it has found the messages that are to blame.
func (in *intake) store(batch []held) error {
	if len(batch) == 0 {
		return nil
	}
	packed, target := in.packed[batch[0].start:batch[len(batch)-1].end], in.inlet
	err := in.persist(func(ctx context.Context, id string) (err error) {
		if target.Action != "" {
			_, err = target.invoke(ctx, in.sources.Engine, packed, id)
		} else {
			_, err = in.sources.Engine.Append(ctx, target.app, target.Topic, id, packed)
		}
		return err
	})
	switch {
	case !refuses(err):
		return err
	case len(batch) == 1:
		return in.refuse(&batch[0].message, err, false)
	}
	if err := in.store(batch[:len(batch)/2]); err != nil {
		return err
	}
	return in.store(batch[len(batch)/2:])
}

func (in *intake) bury() error {
	letters := in.letters
	if in.letters = nil; len(letters) == 0 {
		return nil
	}
	return in.persist(func(ctx context.Context, id string) error {
		_, err := in.inlet.callTable(ctx, in.sources.Engine, in.inlet.Name, actionRefuse, id, letters)
		return err
	})
}

// persist repeats a write under one id while the server cannot take it, as during an election. The first attempt
// is made even if the client has gone, since it may have sent and forgotten.
func (in *intake) persist(write func(ctx context.Context, id string) error) error {
	id := rand.Text()
	for pause := 20 * time.Millisecond; ; pause = min(2*pause, time.Second) {
		ctx, cancel := context.WithTimeout(context.Background(), attemptTimeout)
		stop := context.AfterFunc(in.life, func() { time.AfterFunc(time.Second, cancel) })
		err := write(ctx, id)
		late := err != nil && ctx.Err() != nil
		stop()
		cancel()
		if class := fault.ClassOf(err); !late && class != fault.Unavailable && class != fault.Failed && class != fault.Full {
			return err
		}
		select {
		case <-time.After(pause):
		case <-in.stream.Context().Done():
			return err
		case <-in.life.Done():
			return errClosing
		}
	}
}
