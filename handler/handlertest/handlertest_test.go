package handlertest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
)

var none handler.Value

// start runs a table "t" that has these actions, of which "on" takes the topic "in".
func start(t handlertest.T, table, on string, actions handler.Actions, options ...handler.Option) *handlertest.App {
	yaml := "app_name: test\ntopics: [{topic_name: in}, {topic_name: out, retention: 1s}]\ntables:\n- table_name: t\n  " + table +
		"\n  action_handlers:\n  - actions:\n    - {action_name: on, subscriptions: [{subscription_name: s, topic_name: in}], " + on + "}\n"
	for name := range actions {
		if name != "on" {
			yaml += "    - action_name: " + name + "\n"
		}
	}
	return handlertest.FromYAML(t, yaml, actions, options...)
}

func want[T any](t *testing.T, got T, want string) {
	t.Helper()
	if text := fmt.Sprint(got); text != want {
		t.Errorf("\n got %s\nwant %s", text, want)
	}
}

// published shows the events of "out" with their times since began.
func published(app *handlertest.App, began time.Time) (events []string) {
	for _, e := range app.Events("out") {
		events = append(events, fmt.Sprint(e.At.Sub(began), ":", e.Key, "=", e.Payload))
	}
	return events
}

func TestAppendReturnsOnceSettled(t *testing.T) {
	t.Parallel()
	app := start(t, "", "", handler.Actions{"on": func(g *handler.Grain, m handler.Message) error {
		n := m.Payload.Int()
		g.SetValue(m.Payload)
		g.Count("turns", 1)
		g.Gauge("left", float64(n))
		if n == 100 {
			time.Sleep(50 * time.Millisecond) // the engine does not wait for a slow turn, and the kit must
		}
		if n > 1 && n%2 == 0 {
			g.Send("t", fmt.Sprint(n-1), "on", handler.Int(n-1))
		} else if n > 1 {
			g.Publish("in", fmt.Sprint(n-1), handler.Int(n-1))
		}
		return nil
	}})
	app.Append("in", "200", handler.Int(200))
	want(t, fmt.Sprint(app.Get("t", "1"), len(app.Scan("t")), app.Counter("turns"), app.Gauge("left"), app.Now()), "1 200 200 1 2000-01-01 00:00:00 +0000 UTC")
}

func TestStateIsReadWhole(t *testing.T) {
	t.Parallel()
	const n = 10_000 // several pages
	app := start(t, "", "", handler.Actions{"on": func(g *handler.Grain, m handler.Message) error {
		g.SetValue(handler.Text(m.Headers["from"] + g.Lookup("t", "rate").Text()))
		for i := range int64(n) {
			g.Map("m").Put(fmt.Sprint(i), handler.Int(i))
			g.List("l").Append(handler.Int(i))
			g.Publish("out", "", handler.Int(i))
		}
		return nil
	}})
	want(t, fmt.Sprint(app.Exists("t", "a"), app.Get("t", "a"), app.Map("t", "a", "m"), app.List("t", "a", "l")), "false null map[] []")
	app.Put("t", "rate", handler.Text("7"))
	app.MapPut("t", "a", "m", "mine", handler.Int(-1))
	app.AppendEvents("in", handlertest.Event{Key: "a", Headers: map[string]string{"from": "x"}})
	m, l, events := app.Map("t", "a", "m"), app.List("t", "a", "l"), app.Events("out")
	want(t, fmt.Sprint(app.Get("t", "a"), len(m), m["mine"], m["9999"], len(l), l[n-1], len(events)), `"x7" 10001 -1 9999 10000 9999 10000`)
	for i, e := range events {
		if e.Payload.Int() != int64(i) {
			t.Fatalf("event %d is %s", i, e.Payload)
		}
	}
	app.Delete("t", "a")
	want(t, app.Scan("t"), `map[rate:"7"]`)
}

var alarms = handler.Actions{
	"on": func(g *handler.Grain, m handler.Message) error {
		if d := time.Duration(m.Payload.Int()) * time.Second; g.Key() == "again" {
			g.RepeatTimer("x", g.Now().Add(d), d, "ring", none)
		} else {
			g.SetTimer("x", g.Now().Add(d), "ring", none)
		}
		return nil
	},
	"ring": func(g *handler.Grain, m handler.Message) error {
		g.Publish("out", g.Key(), handler.Text(g.Now().Sub(m.Time).String()))
		return nil
	},
}

func TestTimersFireAtTheirOwnTimes(t *testing.T) {
	t.Parallel()
	app := start(t, "", "", alarms)
	began := app.Now()
	for key, seconds := range map[string]int64{"late": 9, "again": 4, "soon": 1, "never": 13} {
		app.Append("in", key, handler.Int(seconds))
	}
	app.Advance(999 * time.Millisecond)
	want(t, published(app, began), "[]")
	app.AdvanceTo(began.Add(12 * time.Second))
	want(t, published(app, began), `[1s:soon="0s" 4s:again="0s" 8s:again="0s" 9s:late="0s" 12s:again="0s"]`)
}

func TestOutage(t *testing.T) {
	t.Parallel()
	var inits atomic.Int32
	app := start(t, "", "", alarms, handler.OnInit(func(context.Context, handler.Setup) error { inits.Add(1); return nil }))
	began := app.Now()
	app.Append("in", "again", handler.Int(4))
	app.Restart(61 * time.Second)
	app.Advance(4 * time.Second)
	want(t, fmt.Sprint(inits.Load(), published(app, began)), `2 [1m1s:again="57s" 1m4s:again="0s"]`)
}

func TestTTL(t *testing.T) {
	t.Parallel()
	app := start(t, "ttl: 1h", "", alarms)
	app.Put("t", "a", handler.Int(1))
	app.Advance(time.Hour - time.Millisecond)
	want(t, app.Exists("t", "a"), "true")
	app.Advance(time.Millisecond)
	want(t, app.Exists("t", "a"), "false")
}

func TestCalls(t *testing.T) {
	t.Parallel()
	app := start(t, "", "", handler.Actions{
		"on":     func(g *handler.Grain, m handler.Message) error { g.ReplyTo(g.Value().Text(), m.Payload); return nil },
		"echo":   func(g *handler.Grain, m handler.Message) error { g.Reply(m.Payload); return nil },
		"refuse": func(*handler.Grain, handler.Message) error { return handler.Reject(errors.New("no")) },
		"fail":   func(*handler.Grain, handler.Message) error { return errors.New("broken") },
		"await": func(g *handler.Grain, m handler.Message) error {
			g.SetValue(handler.Text(g.DeferReply()))
			g.SetTimer("limit", g.Now().Add(time.Minute), "on", handler.Text("late"))
			return nil
		},
	})
	for i := range int64(200) {
		if reply, err := app.Invoke("t", "a", "echo", handler.Int(i)); err != nil || reply.Int() != i {
			t.Fatalf("call %d: %s, %v", i, reply, err)
		}
	}
	for action, kind := range map[string]error{"refuse": handlertest.ErrRejected, "fail": handlertest.ErrFailed, "await": handlertest.ErrPending} {
		if _, err := app.Invoke("t", "a", action, none); !errors.Is(err, kind) || action == "refuse" && err.Error() != "no" {
			t.Errorf("%s: %v", action, err)
		}
	}
	answered, timed := app.Call("t", "b", "await", none), app.Call("t", "c", "await", none)
	app.Restart(time.Second)
	app.Append("in", "b", handler.Text("paid"))
	want(t, fmt.Sprint(answered.Result()), `"paid" <nil>`)
	want(t, fmt.Sprint(timed.Result()), "null the call has no reply yet")
	app.Advance(time.Minute)
	want(t, fmt.Sprint(timed.Result()), `"late" <nil>`)
}

func failUntil(mended *atomic.Bool) handler.Actions {
	return handler.Actions{"on": func(g *handler.Grain, m handler.Message) error {
		if g.SetValue(handler.Int(g.Value().Int() + m.Payload.Int())); !mended.Load() {
			return errors.New("down")
		}
		return nil
	}}
}

func TestRetriesFollowTheClock(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	app := start(t, "", "", failUntil(&mended))
	app.Append("in", "a", handler.Int(1))
	want(t, app.Blocked(), "[{t a on down 1}]")
	app.Advance(140 * time.Millisecond)
	want(t, app.Blocked(), "[{t a on down 4}]")
	app.Advance(10 * 365 * 24 * time.Hour)
	want(t, app.Blocked(), "[{t a on down 101}]")

	app.MapPut("t", "a", "m", "k", handler.Int(1))
	behind := app.Call("t", "a", "on", handler.Int(2))
	want(t, fmt.Sprint(behind.Result()), "null the call has no reply yet")
	mended.Store(true)
	app.Advance(time.Minute)
	_, err := behind.Result()
	want(t, fmt.Sprint(app.Blocked(), app.Get("t", "a"), app.Map("t", "a", "m"), err), "[] 3 map[k:1] <nil>")
}

func TestDeadLetters(t *testing.T) {
	t.Parallel()
	var mended atomic.Bool
	app := start(t, "", "max_attempts: 120", failUntil(&mended))
	app.Append("in", "a", handler.Int(5))
	app.Advance(24 * time.Hour)
	want(t, app.DeadLetters(), "[{t a on 5 map[] down 120 2000-01-01 00:54:40.94 +0000 UTC}]")
	mended.Store(true)
	app.RetryDead()
	want(t, fmt.Sprint(app.DeadLetters(), app.Get("t", "a")), "[] 5")
}

// fatalT turns the end of a test into a panic.
type fatalT struct{ *testing.T }

func (fatalT) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func TestMistakesEndTheTest(t *testing.T) {
	t.Parallel()
	for cause, mistake := range map[string]func(*handlertest.App){
		`no topic "inn"`:   func(a *handlertest.App) { a.Append("inn", "", none) },
		`no topic "off"`:   func(a *handlertest.App) { a.Events("off") },
		`no table "u"`:     func(a *handlertest.App) { a.Get("u", "") },
		`no table "v"`:     func(a *handlertest.App) { a.Put("v", "", none) },
		`no action "x"`:    func(a *handlertest.App) { a.Call("t", "", "x", none) },
		"cannot go back":   func(a *handlertest.App) { a.Advance(-time.Second) },
		"no plugin serves": func(*handlertest.App) { start(fatalT{t}, "", "", nil) },
		"missing.yaml":     func(*handlertest.App) { handlertest.New(fatalT{t}, "missing.yaml", nil) },
	} {
		func() {
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, cause) {
					t.Errorf("got %s, want %s", got, cause)
				}
			}()
			mistake(start(fatalT{t}, "", "", alarms))
		}()
	}
}
