package engine

import (
	"context"
	"slices"
	"strconv"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
)

// Status says what an app has left to do.
type Status struct {
	grain.Status
	App              *app.App
	Counters, Gauges map[string]float64
}

func (e *Engine) status(ctx context.Context, name string, get func(*grain.Dispatcher, context.Context) (*grain.Status, error)) (*Status, error) {
	return withDispatcher(ctx, e, name, func(d *grain.Dispatcher) (*Status, error) {
		s, err := get(d, ctx)
		if err != nil {
			return nil, err
		}
		counters, gauges := d.Metrics.Read()
		return &Status{Status: *s, App: d.App, Counters: counters, Gauges: gauges}, nil
	})
}

// Status returns an app's status now.
func (e *Engine) Status(ctx context.Context, name string) (*Status, error) {
	return e.status(ctx, name, (*grain.Dispatcher).Status)
}

// Wait returns an app's status once it has nothing left to do but timers and blocked grains.
func (e *Engine) Wait(ctx context.Context, name string) (*Status, error) {
	return e.status(ctx, name, (*grain.Dispatcher).Wait)
}

// Settle is Wait for a virtual clock. It gives a failing grain no attempt before its time.
func (e *Engine) Settle(ctx context.Context, name string) (*Status, error) {
	return e.status(ctx, name, (*grain.Dispatcher).Settle)
}

// SetAside makes a dead letter of the message that blocks a grain.
func (e *Engine) SetAside(ctx context.Context, ref GrainRef) error {
	_, err := withDispatcher(ctx, e, ref.App, func(d *grain.Dispatcher) (struct{}, error) {
		spec, key, err := locate(d.App, ref.Table, ref.Key)
		if err == nil {
			err = d.SetAside(ctx, spec.ID, key)
		}
		return struct{}{}, err
	})
	return err
}

// DeadLetter is a message that was set aside.
type DeadLetter struct {
	ID            string
	Table, Action string // empty if the app no longer has them
	Key           string // of its grain, or if Unrouted of the event
	KeyType       app.KeyType
	Unrouted      bool
	Payload       value.Value
	Headers       map[string]string
	Error         string
	Attempts      int
	Time          int64
}

// DeadPage is some dead letters, oldest first.
type DeadPage struct {
	Letters []DeadLetter
	Next    string // if not empty there is more: ask again from this
}

func parseLetterID(id string) (uint64, error) {
	number, err := strconv.ParseUint(id, 10, 64)
	if err != nil {
		return 0, fault.Invalid.Errorf("%q is not the id of a dead letter", id)
	}
	return number, nil
}

// DeadLetters returns a page of an app's dead letters.
func (e *Engine) DeadLetters(_ context.Context, name, from string, limit int) (page DeadPage, _ error) {
	a, err := e.App(name)
	var number uint64
	if err == nil && from != "" {
		number, err = parseLetterID(from)
	}
	if err != nil {
		return page, err
	}
	room := newPageRoom(limit)
	err = e.read(func() error {
		return grain.WalkDead(e.db, a.ID, number, func(l *grain.DeadLetter) bool {
			letter := describeLetter(a, l)
			if !room.take(len(l.Error) + len(l.Message.Headers) + value.Size(l.Message.Payload)) {
				page.Next = letter.ID
				return false
			}
			page.Letters = append(page.Letters, letter)
			return true
		})
	})
	return page, err
}

func describeLetter(a *app.App, l *grain.DeadLetter) DeadLetter {
	letter := DeadLetter{
		ID: strconv.FormatUint(l.Number, 10), Key: l.Key, KeyType: app.KeyString, Payload: l.Message.Payload,
		Headers: l.Message.Headers.Map(), Error: l.Error, Attempts: l.Attempts, Time: l.Time,
	}
	if i := slices.IndexFunc(a.Tables, func(t *app.Table) bool { return t.ID == l.Table }); i >= 0 {
		letter.Table, letter.KeyType = a.Tables[i].Name, a.Tables[i].KeyType
	}
	if i := slices.IndexFunc(a.Actions, func(x *app.Action) bool { return x.ID == l.Message.Action }); i >= 0 {
		letter.Action = a.Actions[i].Name
	}
	if l.Subscription != 0 {
		letter.Unrouted, letter.Key, letter.KeyType = true, l.Message.Key, app.KeyString
		if i := slices.IndexFunc(a.Subscriptions, func(s *app.Subscription) bool { return s.ID == l.Subscription }); i >= 0 {
			spec, _ := a.Topic(a.Subscriptions[i].Topic) // the app has been validated
			letter.KeyType = spec.KeyType
		}
	}
	return letter
}

// RetryDead sends dead letters to their grains again: those with these ids, or all if there are none.
func (e *Engine) RetryDead(ctx context.Context, name string, ids []string) (int, error) {
	return e.resolveDead(ctx, name, ids, true)
}

// DropDead deletes dead letters: those with these ids, or all if there are none.
func (e *Engine) DropDead(ctx context.Context, name string, ids []string) (int, error) {
	return e.resolveDead(ctx, name, ids, false)
}

func (e *Engine) resolveDead(ctx context.Context, name string, ids []string, retry bool) (total int, err error) {
	numbers := make([]uint64, len(ids))
	for i, id := range ids {
		if numbers[i], err = parseLetterID(id); err != nil {
			return 0, err
		}
	}
	return withDispatcher(ctx, e, name, func(d *grain.Dispatcher) (int, error) {
		err := e.read(func() error {
			n, err := d.ResolveDead(ctx, numbers, retry)
			total += n
			return err
		})
		return total, err
	})
}
