package client_test

import (
	"context"
	"errors"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/plural"
)

func TestAsyncAppendsKeepOrderThroughRestarts(t *testing.T) {
	ctx, s, c := start(t)
	topic := c.Topic("demo", "notes")
	const events, restartEvery = 90_000, 30_000
	for i := range events {
		if i%restartEvery == restartEvery/2 {
			s.Kill()
			s.Restart()
		}
		check(t, topic.AppendAsync(ctx, client.Event{Key: "k", Payload: client.Int(int64(i))}))
	}
	check(t, c.Close(ctx))
	read := collect(t, s.Client().Topic("demo", "notes").Read(ctx, client.Oldest()))
	for i, e := range read {
		if e.Payload.Int() != int64(i) {
			t.Fatalf("event %d is %v", i, e.Payload)
		}
	}
	if len(read) != events {
		t.Fatalf("read %d events, want %d", len(read), events)
	}
}

// Calls of every kind share batches. A bad event takes down its own call, and nothing else.
func TestBadEventsFailAlone(t *testing.T) {
	ctx, _, c := start(t)
	topic, position, serial := c.Topic("demo", "notes"), "", int64(0)
	rapid.Check(t, func(r *rapid.T) {
		var want []int64
		var calls sync.WaitGroup
		refused := 0
		for _, call := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 4), 1, 3), 1, 12).Draw(r, "calls") {
			var events []client.Event
			var serials []int64
			for _, kind := range call {
				serial++
				events, serials = append(events, client.Event{Key: "good", Payload: client.Int(serial)}), append(serials, serial)
				if kind == 4 {
					events[len(events)-1].Key = "\xff"
				}
			}
			bad := slices.Index(call, 4)
			if bad < 0 {
				want = append(want, serials...)
			}
			if len(call) == 1 {
				refused += bad + 1
				check(t, topic.AppendAsync(ctx, events[0]))
				continue
			}
			calls.Go(func() {
				err := topic.Append(ctx, events...)
				if refusal, ok := errors.AsType[*client.Error](err); (err != nil) != (bad >= 0) || err != nil && (!ok || refusal.Events[0].Index != bad) {
					t.Errorf("call %v gave %v", call, err)
				}
			})
		}
		calls.Wait()
		if err := topic.Flush(ctx); (err != nil) != (refused > 0) || err != nil && !strings.Contains(err.Error(), " "+plural.Of(refused, "event")+" failed") {
			r.Fatalf("Flush gave %v for %d bad events", err, refused)
		}
		var got []int64
		for _, e := range collect(t, topic.Read(ctx, client.After(position))) {
			got, position = append(got, e.Payload.Int()), e.Position
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			r.Fatalf("stored %v, want %v", got, want)
		}
	})
}

func TestAsyncErrorsAreReported(t *testing.T) {
	ctx, _, c := start(t)
	sales := c.Topic("demo", "sales")
	const many = 10_000 // more than one refusal lists
	for range many {
		check(t, sales.AppendAsync(ctx, client.Event{Key: "seven", Payload: client.Text("x")}))
	}
	check(t, sales.AppendAsync(ctx, client.Event{Key: "7", Payload: client.JSON(map[string]int{"id": 7, "amount": 1})}))
	err := sales.Flush(ctx)
	wantError(t, err, client.ErrInvalid, "10000 events failed")
	if first, ok := errors.AsType[*client.EventError](err); !ok || first.Event.Key != "seven" || first.Event.Payload.Text() != "x" {
		t.Fatalf("the error holds %v", first)
	}
	check(t, sales.Flush(ctx))
	if stored := collect(t, sales.Read(ctx, client.Oldest())); len(stored) != 1 {
		t.Fatalf("stored %v", stored)
	}

	wantError(t, sales.AppendAsync(ctx, client.Event{Payload: client.Bytes(make([]byte, 17<<20))}), client.ErrInvalid, "limit")
	check(t, c.Topic("demo", "nothing").AppendAsync(ctx, client.Event{}))
	wantError(t, c.Close(ctx), client.ErrNotFound, `no topic "nothing"`)
}

func TestIdempotencyKeys(t *testing.T) {
	ctx, _, c := start(t)
	topic := c.Topic("demo", "notes")
	events := func(ids ...string) (all []client.Event) {
		for _, id := range ids {
			all = append(all, client.Event{Payload: client.Text(id), ID: id})
		}
		return all
	}
	plain := []client.Event{{Payload: client.Text("e")}}
	for i, step := range []struct {
		id     string
		events []client.Event
		want   client.Appended
	}{
		{"", events("a", "b"), client.Appended{Accepted: 2}},
		{"", events("b", "c", "a", "d"), client.Appended{Accepted: 2, Repeated: 2}},
		{"whole", plain, client.Appended{Accepted: 1}},
	} {
		if got, err := topic.AppendBatch(ctx, step.id, step.events); err != nil || got != step.want {
			t.Fatalf("step %d gave %+v, %v", i, got, err)
		}
	}
	_, err := topic.AppendBatch(ctx, "whole", plain)
	check(t, err)
	_, err = topic.AppendBatch(ctx, "whole", []client.Event{{Payload: client.Text("other")}})
	wantError(t, err, client.ErrConflict, "")

	check(t, topic.AppendAsync(ctx, client.Event{Payload: client.Text("other"), ID: "a"}))
	check(t, topic.AppendAsync(ctx, client.Event{Payload: client.Text("f")}))
	wantError(t, topic.Flush(ctx), client.ErrConflict, "1 event failed")
	if got := texts(t, topic.Read(ctx, client.Oldest())); got != "abcdef" {
		t.Fatalf("stored %q", got)
	}
}

func texts(t *testing.T, events iter.Seq2[client.LoggedEvent, error]) (all string) {
	t.Helper()
	for _, e := range collect(t, events) {
		all += e.Payload.Text()
	}
	return all
}

func TestReadStarts(t *testing.T) {
	ctx, s, c := start(t)
	topic := c.Topic("demo", "notes")
	headers := map[string]string{"trace": "t1"}
	check(t, topic.Append(ctx, client.Event{Key: "k", Payload: client.Text("a"), Headers: headers}, client.Event{Payload: client.Text("b")}))
	first := collect(t, topic.Read(ctx, client.Oldest()))[0]
	if first.Key != "k" || !reflect.DeepEqual(first.Headers, headers) || first.Expired {
		t.Fatalf("read %+v", first)
	}
	check(t, topic.Commit(ctx, "audit", first.Position))
	s.Stop()
	s.Restart()
	check(t, topic.Append(ctx, client.Event{Payload: client.Text("c")}))

	committed, err := topic.Position(ctx, "audit")
	check(t, err)
	unknown, err := topic.Position(ctx, "nobody")
	check(t, err)
	for want, start := range map[string]client.Start{
		"bc": client.After(committed), "abc": client.After(unknown), "": client.Now(), "c": client.Since(first.Time.Add(1e6)),
	} {
		if got := texts(t, topic.Read(ctx, start)); got != want {
			t.Errorf("read %q, want %q", got, want)
		}
	}
	for _, err := range topic.Read(ctx, client.After("nonsense")) {
		wantError(t, err, client.ErrInvalid, "position")
	}
}

func TestFollowThroughRestarts(t *testing.T) {
	ctx, s, c := start(t)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	topic := c.Topic("demo", "notes")
	next, stop := iter.Pull2(topic.Follow(ctx, client.Oldest()))
	defer stop()
	for i, end := range []func(){func() {}, func() { s.Stop(); s.Restart() }, func() { s.Kill(); s.Restart() }} {
		end()
		check(t, topic.Append(ctx, client.Event{Key: strconv.Itoa(i)}))
		if e, err, _ := next(); err != nil || e.Key != strconv.Itoa(i) {
			t.Fatalf("event %d is %+v, %v", i, e, err)
		}
	}
	cancel()
	_, err, _ := next()
	wantError(t, err, context.Canceled, "")
}
