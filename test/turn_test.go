package test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/server"
)

// oneTable is an app whose table t has the action on, which takes the topic in, and the other actions named.
// The action's further settings go in settings.
func oneTable(settings string, others ...string) string {
	return `
topics: [{topic_name: in}, {topic_name: out}]
tables:
  - table_name: plain
  - table_name: t
    action_handlers:
      - name: H
        type: go
        actions:
          - {action_name: "on", subscriptions: [{subscription_name: s, topic_name: in}], ` + settings + `}
` + strings.Join(append([]string{""}, others...), "\n          - action_name: ") + "\n"
}

func TestFailedTurnLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	faults := map[string]func(g *handler.Grain) error{
		"error":  func(*handler.Grain) error { return errors.New("broken") },
		"panic":  func(*handler.Grain) error { panic("broken") },
		"reject": func(*handler.Grain) error { return handler.Reject(errors.New("broken")) },
		"misuse": func(g *handler.Grain) error { g.Send("broken", "k", "note", none); return nil },
		"exit":   func(*handler.Grain) error { runtime.Goexit(); return nil },
	}
	b := start(t, oneTable("max_attempts: 2", "fill", "show", "note"), handler.Actions{
		"note": note,
		"fill": act(func(g *handler.Grain, _ handler.Message) {
			g.SetValue(handler.Int(1))
			g.Map("m").Put("kept", handler.Int(1))
			g.List("log").Append(handler.Int(1))
		}),
		"on": func(g *handler.Grain, m handler.Message) error {
			g.Delete()
			g.SetValue(handler.Int(2))
			g.Map("m").Put("new", handler.Int(2))
			g.List("log").Append(handler.Int(2))
			g.SetTimer("t", m.Time, "note", handler.Text("timer"))
			g.Send("t", "receiver", "note", handler.Text("send"))
			g.Call("t", "callee", "note", handler.Text("call"), handler.CallOptions{ReplyAction: "note"})
			g.Publish("out", "k", handler.Text("event"))
			g.Count("turns", 1)
			g.DeferReply()
			return faults[m.Payload.Text()](g)
		},
		// A turn reads the runner's cache, where a client reads the disk.
		"show": act(func(g *handler.Grain, _ handler.Message) {
			m, log := g.Map("m"), g.List("log")
			g.Reply(handler.Text(fmt.Sprint(g.Value(), m.Len(), m.Get("kept"), m.Get("new"), log.Len(), log.Get(0))))
		}),
	})
	b.invoke("t", "k", "fill", none)
	for name := range faults {
		b.append("in", "k", client.Text(name))
		if _, err := b.table("t").Invoke(b.ctx, "k", "on", client.Text(name)); !errors.Is(err, client.ErrFailed) && !errors.Is(err, client.ErrRejected) {
			t.Fatalf("%s gave %v", name, err)
		}
		b.settle()
		equal(t, "the cached grain after "+name, b.invoke("t", "k", "show", none).Text(), "1 1 1 null 1 1")
	}
	equal(t, "the grains", b.grains("t"), "k=1")
	equal(t, "the log", b.log("t", "k"), "1")
	equal(t, "the events", len(b.events("out")), 0)
	equal(t, "the counters", len(b.status().Counters), 0)
	equal(t, "the dead letters", len(b.dead()), len(faults))
}

func TestFailedRequestIsAcceptedUnderItsID(t *testing.T) {
	t.Parallel()
	var runs atomic.Int64
	b := start(t, strings.Replace(oneTable(""), "topic_name: out", "topic_name: out, schema: n long", 1), handler.Actions{
		"on": func(g *handler.Grain, m handler.Message) error {
			g.SetValue(handler.Int(g.Value().Int() + 1))
			g.Reply(g.Value())
			switch run := runs.Add(1); {
			case run == 1:
				return errors.New("not yet")
			case m.Payload.Exists():
				return handler.Reject(fmt.Errorf("refused in run %d", run))
			}
			return nil
		},
	})
	_, err := b.table("t").Invoke(b.ctx, "k", "on", none, client.WithID("call"))
	wantError(t, err, client.ErrFailed, "not yet")
	good, bad := client.JSON(map[string]int{"n": 1}), client.JSON(map[string]string{"n": "one"})
	_, err = b.topic("out").AppendBatch(b.ctx, "batch", []client.Event{{Payload: good, ID: "a"}, {Payload: bad, ID: "b"}})
	wantError(t, err, client.ErrInvalid)

	for range 2 { // the second time, all is remembered
		equal(t, "the reply", b.invoke("t", "k", "on", none, client.WithID("call")).Int(), 1)
		_, err = b.table("t").Invoke(b.ctx, "k", "on", good, client.WithID("rejected"))
		wantError(t, err, client.ErrRejected, "refused in run 3")
		appended, err := b.topic("out").AppendBatch(b.ctx, "batch", []client.Event{{Payload: good, ID: "a"}, {Payload: good, ID: "b"}})
		check(t, err)
		equal(t, "the append", appended, client.Appended{Accepted: 2})
		b.restart()
	}
	equal(t, "the events", len(b.events("out")), 2)
	equal(t, "the dead letters", len(b.dead()), 0)
	equal(t, "the same id at another grain", b.invoke("t", "other", "on", none, client.WithID("call")).Int(), 1)
	equal(t, "the grains", b.grains("t"), "k=1 other=1")
}

func TestIdempotencyKeysLastADay(t *testing.T) {
	t.Parallel()
	r := newRig(t, oneTable(""), handler.Actions{"on": note}, engine.Config{})
	for _, step := range []struct {
		after time.Duration
		want  string
	}{{0, "call event"}, {24*time.Hour - time.Second, "call event"}, {2 * time.Second, "call event call event"}} {
		r.outage(step.after)
		_, err := r.Invoke(r.ctx, engine.Call{App: appName, Table: "t", Key: "k", Action: "on", Payload: handler.Text("call"), ID: "id"})
		check(t, err)
		r.appendPacked("in", wire.AppendEvent(nil, &wire.Event{Key: "k", Payload: handler.Text("event"), ID: "id"}))
		r.pass(0)
		equal(t, "the log", r.log("t", "k"), step.want)
	}
}

func TestClientWritesAreTurns(t *testing.T) {
	t.Parallel()
	entered, proceed := make(chan struct{}), make(chan struct{})
	b := start(t, oneTable(""), handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) {
		before := g.Value().Int() + g.Map("m").Get("e").Int()
		if m.Payload.Exists() {
			close(entered)
			<-proceed
		}
		g.SetValue(handler.Int(before + 1))
		g.Reply(g.Value())
	})})
	b.append("in", "k", client.Text("slowly"))
	<-entered
	written := make(chan error)
	go func() {
		written <- b.table("t").Write(b.ctx, client.Put("k", client.Int(10)), client.MapPut("k", "m", "e", client.Int(100)))
	}()
	testbed.Eventually(t, "the writes to queue behind the turn", func() bool { return b.status().Parked == 3 })
	equal(t, "the grains meanwhile", b.grains("t"), "")
	close(proceed)
	check(t, <-written)
	equal(t, "the turn after the writes", b.invoke("t", "k", "on", none).Int(), 111)
	check(t, b.table("t").Delete(b.ctx, "k"))
	equal(t, "the turn after a delete", b.invoke("t", "k", "on", none).Int(), 1)
}

func TestLookupReadsCommittedReferenceData(t *testing.T) {
	t.Parallel()
	b := start(t, oneTable(""), handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) {
		g.SetValue(m.Payload)
		g.Reply(handler.Text(fmt.Sprint(g.Lookup("plain", m.Payload.Text()), g.Lookup("t", g.Key()))))
	})})
	var load []client.Write
	for i := range 5000 {
		load = append(load, client.Put(fmt.Sprint(i), client.Int(int64(2*i))))
	}
	check(t, b.table("plain").Write(b.ctx, load...))
	equal(t, "the lookups", b.invoke("t", "k", "on", client.Text("4321")).Text(), "8642 null")
	check(t, b.table("plain").Delete(b.ctx, "4321"))
	equal(t, "the lookups after a delete", b.invoke("t", "k", "on", client.Text("4321")).Text(), `null "4321"`)
}

func TestBatchActionBlamesOnlyTheGuiltyMessage(t *testing.T) {
	t.Parallel()
	var largest atomic.Int64
	actions := handler.Actions{"on": handler.Batch(func(g *handler.Grain, batch []handler.Message) error {
		largest.Store(max(largest.Load(), int64(len(batch))))
		for _, m := range batch {
			if g.List("log").Append(m.Payload); m.Payload.Text() == "bad" {
				return handler.Reject(errors.New("bad"))
			}
		}
		return nil
	})}
	b := start(t, oneTable(""), actions)
	b.append("in", "k", texts("a b")...)
	b.wait()
	equal(t, "the largest batch without the setting", largest.Load(), 1)

	check(t, b.deploy(oneTable("handles_multiple_actions: true")))
	b.append("in", "k", texts("c d bad e f")...)
	b.settle()
	equal(t, "the largest batch", largest.Load(), 5)
	equal(t, "the log", b.log("t", "k"), "a b c d e f")
	equal(t, "the dead letters", show(b.dead(), func(l client.DeadLetter) string { return plain(l.Payload) }), "bad")
}

func TestConfigInitLoggerAndMetrics(t *testing.T) {
	alone(t)
	t.Parallel()
	var log testbed.Log
	versions := make(chan context.Context, 2)
	configured := func(greeting string) string {
		return strings.Replace(oneTable(""), "type: go", "type: go\n        config: {greeting: "+greeting+"}", 1)
	}
	b := startWith(t, configured("hello"), server.Config{
		Logger: slog.New(slog.NewTextHandler(&log, nil)),
		Options: []handler.Option{handler.OnInit(func(ctx context.Context, s handler.Setup) error {
			s.Logger.Info("starting", "config", s.Config["H"].String())
			versions <- ctx
			return nil
		})},
		Actions: handler.Actions{"on": act(func(g *handler.Grain, m handler.Message) {
			g.Logger().Info("greeted")
			g.Count("total", m.Payload.Float())
			g.Gauge("last", m.Payload.Float())
			g.Reply(g.Config())
		})},
	})
	wantText(t, log.String(), "msg=starting app=app", "hello")
	equal(t, "the config", b.invoke("t", "k", "on", client.Int(2)).String(), `{"greeting":"hello"}`)
	wantText(t, log.String(), "msg=greeted app=app table=t key=k action=on")

	check(t, b.deploy(configured("welcome")))
	equal(t, "the new config", b.invoke("t", "k", "on", client.Int(3)).String(), `{"greeting":"welcome"}`)
	equal(t, "the hooks' contexts", []error{(<-versions).Err(), (<-versions).Err()}, []error{context.Canceled, nil})
	equal(t, "the metrics", fmt.Sprint(b.status().Counters, b.status().Gauges), "map[total:5] map[last:3]")
}

// The slow turns return only once all of them run at the same time, and a cheap action has answered.
func TestSlowTurnsRunSideBySideAndHoldUpNoOthers(t *testing.T) {
	t.Parallel()
	const slowGrains = 500
	var running atomic.Int64
	proceed := make(chan struct{})
	b := start(t, oneTable("timeout: 5m", "note"), handler.Actions{"note": note, "on": func(g *handler.Grain, _ handler.Message) error {
		running.Add(1)
		select {
		case <-proceed:
		case <-g.Context().Done():
		}
		g.SetValue(handler.Int(1))
		return g.Context().Err()
	}})
	for i := range slowGrains {
		check(t, b.topic("in").AppendAsync(b.ctx, client.Event{Key: fmt.Sprint(i)}))
	}
	testbed.Eventually(t, "all slow turns to run at once", func() bool { return running.Load() == slowGrains })
	b.invoke("t", "cheap", "note", client.Text("done"))
	equal(t, "the grains meanwhile", b.grains("t"), "cheap=null")
	close(proceed)
	b.wait()
	equal(t, "the slow grains", strings.Count(b.grains("t"), "=1"), slowGrains)
	equal(t, "the slow turns", running.Load(), slowGrains)
}
