package client_test

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestInvoke(t *testing.T) {
	ctx, _, c := start(t)
	counters := c.Table("demo", "counters")
	for _, v := range []client.Value{
		{}, client.Text(""), client.Text("é\xff"), client.Int(math.MinInt64), client.Float(2), client.Bytes(nil),
		client.JSON([]bool{true}), client.Text(strings.Repeat("x", 8<<20)),
	} {
		if reply, err := counters.Invoke(ctx, "", "echo", v); err != nil || reply != v {
			t.Errorf("the echo of %s is %s, %v", v.Kind(), reply.Kind(), err)
		}
	}
	if reply, err := counters.Invoke(ctx, "a", "headers", client.Value{}, client.WithHeaders(map[string]string{"h": "v"})); err != nil || reply.String() != `{"h":"v"}` {
		t.Errorf("the headers are %v, %v", reply, err)
	}
	for range 2 {
		if reply, err := counters.Invoke(ctx, "a", "add", addition(5), client.WithID("once")); err != nil || reply.Int() != 5 {
			t.Errorf("add gave %v, %v", reply, err)
		}
	}
	for _, bad := range []struct {
		action  string
		payload client.Value
		want    error
		text    string
	}{
		{"work", client.JSON(map[string]string{"reject": "no funds"}), client.ErrRejected, "no funds"},
		{"work", client.JSON(map[string]string{"fail": "broken"}), client.ErrFailed, "broken"},
		{"hidden", client.Value{}, client.ErrDenied, "internal"},
		{"\xff", client.Value{}, client.ErrNotFound, "echo"},
		{"echo", client.Bytes(make([]byte, 9<<20)), client.ErrInvalid, "limit"},
		{"echo", client.Bytes(make([]byte, 40<<20)), client.ErrInvalid, "limit"},
	} {
		_, err := counters.Invoke(ctx, "a", bad.action, bad.payload)
		wantError(t, err, bad.want, bad.text)
	}
	_, err := counters.Invoke(ctx, "a", "add", addition(6), client.WithID("once"))
	wantError(t, err, client.ErrConflict, "")
}

func TestConcurrentInvokesThroughARestart(t *testing.T) {
	ctx, s, c := start(t)
	counters := c.Table("demo", "counters")
	var callers, underWay sync.WaitGroup
	for caller := range 32 {
		underWay.Add(1)
		callers.Go(func() {
			for i := 1; i <= 100; i++ {
				if reply, err := counters.Invoke(ctx, fmt.Sprint(caller), "add", addition(caller)); err != nil || reply.Int() != int64(i*caller) {
					t.Errorf("call %d of caller %d gave %v, %v", i, caller, reply, err)
				}
				if i == 10 {
					underWay.Done()
				}
			}
		})
	}
	underWay.Wait()
	s.Kill()
	s.Restart()
	callers.Wait()
}

func TestAbandonedCallCanBeAskedAgain(t *testing.T) {
	ctx, _, c := start(t)
	counters := c.Table("demo", "counters")
	testbed.Eventually(t, "the call to be held", func() bool {
		short, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		_, err := counters.Invoke(short, "a", "hold", client.Value{}, client.WithID("held"))
		wantError(t, err, context.DeadlineExceeded, "")
		_, err = counters.Get(ctx, "a")
		return err == nil
	})
	_, err := counters.Invoke(ctx, "a", "release", client.Text("late"))
	check(t, err)
	if reply, err := counters.Invoke(ctx, "a", "hold", client.Value{}, client.WithID("held")); err != nil || reply.Text() != "late" {
		t.Fatalf("the reply is %v, %v", reply, err)
	}
}

func keys(t *testing.T, entries iter.Seq2[client.Entry, error]) string {
	t.Helper()
	var all []string
	for _, e := range collect(t, entries) {
		all = append(all, e.Key)
	}
	return strings.Join(all, ",")
}

func TestReadsAndWrites(t *testing.T) {
	ctx, _, c := start(t)
	plain, numbers := c.Table("demo", "plain"), c.Table("demo", "numbers")
	for _, key := range []string{"b", "", "ab", "a", "c", "gone"} {
		check(t, plain.Write(ctx, client.Put(key, client.Text(key+"!")), client.MapPut("a", "m", key, client.Int(1))))
	}
	check(t, plain.Delete(ctx, "gone"))
	check(t, plain.Write(ctx, client.MapDelete("a", "m", "gone")))
	for want, r := range map[string]client.Range{",a,ab,b,c": {PageSize: 2}, "a,ab": {Prefix: "a", PageSize: 1}, "ab,b": {From: "aa", To: "c"}} {
		if grains, entries := keys(t, plain.Scan(ctx, r)), keys(t, plain.MapRange(ctx, "a", "m", r)); grains != want || entries != want {
			t.Errorf("%+v has the grains %q and the entries %q, want %q", r, grains, entries, want)
		}
	}
	if v, err := plain.Get(ctx, ""); err != nil || v.Text() != "!" {
		t.Errorf("Get gave %v, %v", v, err)
	}
	for mapKey, want := range map[string]client.Value{"b": client.Int(1), "gone": {}} {
		if v, err := plain.MapGet(ctx, "a", "m", mapKey); err != nil || v != want {
			t.Errorf("MapGet of %s gave %v, %v", mapKey, v, err)
		}
	}
	_, err := plain.Get(ctx, "gone")
	wantError(t, err, client.ErrNotFound, "gone")

	for _, key := range []string{"10", "-3", "009", "0"} {
		check(t, numbers.Put(ctx, key, client.Int(1)))
	}
	if got := keys(t, numbers.Scan(ctx, client.Range{PageSize: 1})); got != "-3,0,9,10" {
		t.Errorf("the long keys are %s", got)
	}
	wantError(t, numbers.Put(ctx, "ten", client.Int(1)), client.ErrInvalid, "long")
	wantError(t, plain.Write(ctx, client.Write{}), client.ErrInvalid, "")
}

func TestListRangePages(t *testing.T) {
	ctx, _, c := start(t)
	counters := c.Table("demo", "counters")
	numbers := make([]int64, 25_000)
	for i := range numbers {
		numbers[i] = int64(i)
	}
	_, err := counters.Invoke(ctx, "a", "remember", client.JSON(numbers))
	check(t, err)
	var got []int64
	for _, item := range collect(t, counters.ListRange(ctx, "a", "history", 7)) {
		if got = append(got, item.Value.Int()); item.Index != item.Value.Int() {
			t.Fatalf("read %+v", item)
		}
	}
	if !slices.Equal(got, numbers[7:]) {
		t.Fatalf("read %d items", len(got))
	}
}

func TestWatchMissesNoFinalState(t *testing.T) {
	ctx, s, c := start(t)
	plain := c.Table("demo", "plain")
	check(t, plain.Write(ctx, client.Put("kept", client.Int(1)), client.Put("doomed", client.Int(1))))
	mirror := func(changes iter.Seq2[client.Change, error]) func(map[string]int64) (last client.Change) {
		next, stop := iter.Pull2(changes)
		t.Cleanup(stop)
		state := map[string]int64{}
		return func(want map[string]int64) (change client.Change) {
			for !maps.Equal(state, want) {
				var err error
				change, err, _ = next()
				check(t, err)
				if state[change.Key] = change.Value.Int(); change.Deleted {
					delete(state, change.Key)
				}
			}
			return change
		}
	}
	table, grain := mirror(plain.Watch(ctx)), mirror(plain.WatchGrain(ctx, "doomed"))
	if !table(map[string]int64{"kept": 1, "doomed": 1}).Initial || !grain(map[string]int64{"doomed": 1}).Initial {
		t.Error("the state at the start is not marked")
	}
	check(t, plain.Put(ctx, "kept", client.Int(2)))
	if table(map[string]int64{"kept": 2, "doomed": 1}).Initial {
		t.Error("a change is marked as the state at the start")
	}

	// The watchers are not being pulled, so they reconnect only after these writes.
	s.Kill()
	s.Restart()
	check(t, plain.Write(ctx, client.Delete("doomed"), client.Put("new", client.Int(3))))
	table(map[string]int64{"kept": 2, "new": 3})
	grain(map[string]int64{})
}
