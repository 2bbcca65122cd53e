package engine

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
)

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

// DeadPage is some dead letters, oldest first within each shard.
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

type deadPart struct {
	From  uint64
	Limit int
}

func letterSize(l *grain.DeadLetter) int {
	return len(l.Error) + len(l.Message.Headers) + value.Size(l.Message.Payload)
}

// DeadLetters returns a page of an app's dead letters.
func (e *Engine) DeadLetters(ctx context.Context, name, from string, limit int) (DeadPage, error) {
	number, err := parseLetterID(cmp.Or(from, "0"))
	if err != nil {
		return DeadPage{}, err
	}
	return withApp(ctx, e, name, func(a *app.App) (page DeadPage, _ error) {
		parts, err := e.ops.deadLetters.onAll(ctx, e, a, deadPart{number, limit})
		letters, room := slices.Concat(parts...), newPageRoom(limit)
		slices.SortFunc(letters, func(a, b grain.DeadLetter) int { return cmp.Compare(a.Number, b.Number) })
		for i := range letters {
			letter := describeLetter(a, &letters[i])
			if !room.take(letterSize(&letters[i])) {
				page.Next = letter.ID
				break
			}
			page.Letters = append(page.Letters, letter)
		}
		return page, err
	})
}

// deadLetters returns a page and one letter more, so the merged page cannot reach past the end of any part.
func (l *leader) deadLetters(ctx context.Context, to target, q deadPart) (letters []grain.DeadLetter, _ error) {
	if err := l.confirm(ctx); err != nil {
		return nil, err
	}
	room := newPageRoom(q.Limit)
	err := grain.WalkDead(l.DB(), to.App, q.From, func(letter *grain.DeadLetter) bool {
		letters = append(letters, *letter)
		return room.take(letterSize(letter))
	})
	return letters, err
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

type resolvePart struct {
	Numbers []uint64
	Retry   bool
}

func (e *Engine) resolveDead(ctx context.Context, name string, ids []string, retry bool) (total int, _ error) {
	_, err := withApp(ctx, e, name, func(a *app.App) (none, error) {
		numbers := make([][]uint64, e.shards())
		for _, id := range ids {
			number, err := parseLetterID(id)
			if err != nil {
				return none{}, err
			}
			shard := number % uint64(len(numbers))
			numbers[shard] = append(numbers[shard], number)
		}
		taken, err := everyShard(ctx, e, a, func(ctx context.Context, to target) (int, error) {
			if len(ids) > 0 && numbers[to.Shard] == nil {
				return 0, nil
			}
			return e.ops.resolveDead(ctx, to, resolvePart{numbers[to.Shard], retry})
		})
		for _, n := range taken {
			total += n
		}
		return none{}, err
	})
	return total, err
}

func (l *leader) resolveDead(ctx context.Context, to target, q resolvePart) (total int, _ error) {
	return withDispatcher(ctx, l, to, func(d *grain.Dispatcher) (int, error) {
		n, err := d.ResolveDead(ctx, q.Numbers, q.Retry)
		total += n
		return total, err
	})
}
