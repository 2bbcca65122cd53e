package test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/server"
)

func TestDeployThatWouldStrandAnythingNeedsConsent(t *testing.T) {
	t.Parallel()
	base := oneTable("", "stuck", "rejects", "later", "start")
	actions := handler.Actions{
		"on": note, "later": note,
		"stuck":   func(*handler.Grain, handler.Message) error { return errors.New("stuck") },
		"rejects": func(*handler.Grain, handler.Message) error { return handler.Reject(nil) },
		"start": act(func(g *handler.Grain, m handler.Message) {
			g.Send("t", "a", "stuck", none)
			g.Send("t", "b", "rejects", none)
			g.SetTimer("t", m.Time.Add(time.Hour), "later", none)
			g.Publish("out", "k", handler.Int(1))
		}),
	}
	for name, change := range map[string]struct{ old, new, want, drop string }{
		"table":     {"  - table_name: plain\n", "", "table plain is gone, and has grains", "plain"},
		"table key": {"table_name: plain\n", "table_name: plain\n    key_type: long\n", "changes its key_type", "plain"},
		"topic":     {", {topic_name: out}", "", "topic out is gone, and holds 1 event;", "out"},
		"topic key": {"topic_name: out", "topic_name: out, key_type: long", "changes its key_type", "out"},
		"queued":    {"- action_name: stuck", "", "has messages queued", "t.stuck"},
		"dead":      {"- action_name: rejects", "", "has dead letters", "t.rejects"},
		"timer":     {"- action_name: later", "", "has timers", "t.later"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, base, actions, engine.Config{})
			r.invoke("t", "k", "start", none)
			r.write("plain", engine.Write{Key: "k", Op: wire.SetValue, Value: handler.Int(1)})
			next := strings.Replace(base, change.old, change.new, 1)
			err := r.deploy(next)
			equal(t, "the class of the error", fault.ClassOf(err), fault.Refused)
			wantText(t, err.Error(), change.want, "--drop "+change.drop)
			wantText(t, fmt.Sprint(r.deploy(next, change.drop, "in")), `--drop "in" matches nothing`, change.drop)
			r.append("in", "k", handler.Text("still"))
			status := r.pass(0)
			equal(t, "what the old version holds", fmt.Sprintln(r.log("t", "k"), r.keys("plain"), r.payloads("out"), status.BlockedCount, status.DeadCount),
				"still k 1 1 1\n")

			check(t, r.deploy(next, change.drop))
			r.pass(0)
			if strings.HasSuffix(name, " key") {
				check(t, r.deploy(base, change.drop))
			} else {
				check(t, r.deploy(base))
			}
			equal(t, "the table is empty", r.keys("plain") == "", change.drop == "plain")
			equal(t, "the topic is empty", r.payloads("out") == "", change.drop == "out")
			equal(t, "the grain goes on", r.pass(0).BlockedCount == 0, change.drop == "t.stuck")
			equal(t, "the other table", r.log("t", "k"), "still")
		})
	}
}

func TestDropTakesTheDeadLettersOfWhatItRemoves(t *testing.T) {
	t.Parallel()
	const base = `
topics: [{topic_name: in, schema: "to string"}]
tables:
  - {table_name: a, action_handlers: [{actions: [{action_name: x, subscriptions: [{subscription_name: s, topic_name: in, topic_key: to}]}, {action_name: y}]}]}
  - {table_name: b, action_handlers: [{actions: [{action_name: y}]}]}
  - {table_name: q, action_handlers: [{type: window, actions: [{action_name: n, partition_by: to, query: "from in select count() as n insert into out"}]}]}
  - {table_name: c, action_handlers: [{actions: [{action_name: send}]}]}
`
	actions := handler.Actions{
		"x": note,
		"y": func(*handler.Grain, handler.Message) error { return handler.Reject(nil) },
		"send": act(func(g *handler.Grain, _ handler.Message) {
			g.Send("a", "k", "y", none)
			g.Send("b", "k", "y", none)
		}),
	}
	for name, change := range map[string]struct{ old, new, drop, left string }{
		"table":        {"{table_name: b, action_handlers: [{actions: [{action_name: y}]}]}", "{table_name: other}", "b", "a.x a.y q.n.n"},
		"action":       {", {action_name: y}]", "]", "a.y", "a.x b.y q.n.n"},
		"subscription": {"subscription_name: s,", "subscription_name: renamed, start: now,", "s", "a.y b.y q.n.n"},
		"query":        {"count() as n", "count() as m", "q.n", "a.x a.y b.y"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, base, actions, engine.Config{})
			for range 2 {
				r.append("in", "k", handler.JSON(map[string]any{"to": nil}))
				r.invoke("c", "k", "send", none)
				r.pass(0)
			}
			next := strings.Replace(base, change.old, change.new, 1)
			wantText(t, fmt.Sprint(r.deploy(next)), "--drop "+change.drop)
			equal(t, "the dead letters after a refusal", r.pass(0).DeadCount, 8)
			check(t, r.deploy(next, change.drop))
			equal(t, "the count", r.pass(0).DeadCount, 6)
			page, err := r.DeadLetters(r.ctx, appName, "", 100)
			check(t, err)
			var owners []string
			for _, l := range page.Letters {
				owners = append(owners, l.Table+"."+l.Action)
			}
			slices.Sort(owners)
			equal(t, "the list", fmt.Sprint(len(owners), slices.Compact(owners)), "6 ["+change.left+"]")
		})
	}
}

func TestUnroutedLetterFollowsItsSubscriptionToAnotherAction(t *testing.T) {
	t.Parallel()
	const base = `
topics: [{topic_name: in}]
tables:
  - {table_name: t, action_handlers: [{actions: [{action_name: a, subscriptions: [{subscription_name: s, topic_name: in, topic_key: to}]}, {action_name: b}]}]}
`
	r := newRig(t, base, handler.Actions{"a": act(func(*handler.Grain, handler.Message) {}), "b": note}, engine.Config{})
	r.append("in", "k", handler.Text("x"))
	equal(t, "the dead letters", r.pass(0).DeadCount, 1)
	check(t, r.deploy(strings.NewReplacer("name: a,", "name: b,", "name: b}", "name: a}", ", topic_key: to", "").Replace(base)))
	_, err := r.RetryDead(r.ctx, appName, nil)
	check(t, err)
	r.pass(0)
	equal(t, "what the new action took", r.log("t", "k"), "x")
}

func TestRepeatingTimerEndsWithItsDroppedAction(t *testing.T) {
	t.Parallel()
	r := newRig(t, alarmApp, alarmActions, engine.Config{})
	r.alarms("k", alarm{Name: "r", Every: time.Second})
	check(t, r.deploy(oneTable("", "note"), "t.ring"))
	r.pass(time.Second)
	status := r.pass(time.Second)
	equal(t, "the dead letters and the next timer", fmt.Sprint(status.DeadCount, status.NextTimer), fmt.Sprint(1, math.MaxInt64))
}

func subscribed(name, start string) string {
	return strings.Replace(oneTable(""), "subscription_name: s,", "subscription_name: "+name+", "+start, 1)
}

func TestSubscriptionKeepsItsPlaceByNameAndANewOneMustChoose(t *testing.T) {
	t.Parallel()
	r := newRig(t, subscribed("first", ""), handler.Actions{"on": note}, engine.Config{})
	for _, payload := range texts("a b c") {
		r.append("in", "k", payload)
		r.pass(time.Hour)
	}
	wantText(t, fmt.Sprint(r.deploy(subscribed("second", ""))), "already holds 3 events", "start: oldest")
	for _, step := range []struct{ name, start, want string }{
		{"first", "start: oldest,", "x"},
		{"second", "start: now,", "x"},
		{"third", "start: " + dawn.Add(time.Hour).Format(time.RFC3339) + ",", "b c x x x"},
		{"fourth", "start: oldest,", "a b c x x x x"},
	} {
		r.write("t", engine.Write{Key: "k", Op: wire.DeleteGrain})
		check(t, r.deploy(subscribed(step.name, step.start)))
		r.append("in", "k", handler.Text("x"))
		r.pass(0)
		equal(t, "what "+step.name+" took", r.log("t", "k"), step.want)
	}
}

func TestAppsShareAServerAndNothingElse(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable(""), handler.Actions{"on": failUntil(new(atomic.Bool))})
	_, err := b.server.DeploySource(b.ctx, "app.yaml", []byte("app_name: twin"+oneTable("")))
	check(t, err)
	for app, words := range map[string]string{appName: "a b", "twin": "c bad"} {
		_, err := b.client.Topic(app, "in").AppendBatch(b.ctx, "same id", eventsOf("k", texts(words)...))
		check(t, err)
	}
	b.restart()
	b.wait()
	wantError(t, b.client.Wait(b.ctx, "twin"), client.ErrBlocked)
	check(t, b.client.Remove(b.ctx, "twin"))
	equal(t, "the log", b.log("t", "k"), "a b")

	_, err = b.server.DeploySource(b.ctx, "app.yaml", []byte("app_name: twin"+oneTable("")))
	check(t, err)
	check(t, b.client.Wait(b.ctx, "twin"))
	_, err = b.client.Table("twin", "t").Get(b.ctx, "k")
	wantError(t, err, client.ErrNotFound)
}

func TestMetersLastAsLongAsTheirApp(t *testing.T) {
	t.Parallel()
	r := newRig(t, oneTable(""), handler.Actions{"on": note}, engine.Config{})
	a, err := r.App(appName)
	check(t, err)
	r.SourceCount(a, "s").Add(1)
	check(t, r.deploy(oneTable("max_attempts: 2")))
	r.pass(0)
	equal(t, "the count after a deploy", r.SourceCount(a, "s").Load(), 1)
	check(t, r.Remove(r.ctx, appName))
	testbed.Eventually(t, "the count to be forgotten", func() bool { return r.SourceCount(a, "s").Load() == 0 })
}

// A deploy queues at the server that takes it, and again at the engine that coordinates.
func TestQueuedDeployEndsWithItsContext(t *testing.T) {
	t.Parallel()
	var slow atomic.Bool
	starting, proceed := make(chan struct{}), make(chan struct{})
	actions, stall := handler.Actions{"on": note}, handler.OnInit(func(context.Context, handler.Setup) error {
		if slow.Swap(false) {
			starting <- struct{}{}
			<-proceed
		}
		return nil
	})
	b := startWith(t, oneTable(""), server.Config{Logger: quiet, Actions: actions, Options: []handler.Option{stall}})
	r := newRig(t, oneTable(""), actions, engine.Config{})
	r.config.Linked = actions.Program(stall)
	r.outage(0)
	r.pass(0)
	for _, deploy := range []func(context.Context, []byte) error{
		func(ctx context.Context, file []byte) error {
			_, err := b.server.DeploySource(ctx, "app.yaml", file)
			return err
		},
		func(ctx context.Context, file []byte) error {
			a, err := appfile.Parse("app.yaml", file)
			if err == nil {
				_, err = r.Deploy(ctx, engine.Deployment{App: a})
			}
			return err
		},
	} {
		slow.Store(true)
		first := make(chan error, 1)
		go func() { first <- deploy(b.ctx, appFile(oneTable("max_attempts: 2"))) }()
		<-starting
		short, cancel := context.WithTimeout(b.ctx, 100*time.Millisecond)
		err := deploy(short, appFile(oneTable("max_attempts: 3")))
		cancel()
		proceed <- struct{}{}
		wantError(t, err, context.DeadlineExceeded)
		check(t, <-first)
	}
}
