package test

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/wire"
)

func ttlApp(ttl string) string {
	return strings.Replace(oneTable("", "note", "ring", "fill", "hold", "release"), "table_name: t\n", "table_name: t\n    "+ttl+"\n", 1)
}

func ttlActions() handler.Actions {
	actions := maps.Clone(alarmActions)
	actions["ring"] = act(func(g *handler.Grain, _ handler.Message) { g.Publish("out", g.Key(), handler.Text(g.Key())) })
	actions["fill"] = act(func(g *handler.Grain, m handler.Message) {
		g.SetValue(handler.Int(1))
		for i := range 1000 {
			g.Map("m").Put(fmt.Sprint(i), handler.Int(1))
			g.List("log").Append(handler.Int(1))
		}
		for _, name := range []string{"a", "b"} {
			g.RepeatTimer(name, m.Time.Add(2*time.Hour), time.Hour, "ring", none)
		}
	})
	actions["hold"] = act(func(g *handler.Grain, _ handler.Message) { g.SetValue(handler.Text(g.DeferReply())) })
	actions["release"] = act(func(g *handler.Grain, _ handler.Message) { g.ReplyTo(g.Value().Text(), none) })
	return actions
}

func TestDeleteAndTTLRemoveEveryPart(t *testing.T) {
	t.Parallel()
	r := newRig(t, ttlApp("ttl: 1h"), ttlActions(), engine.Config{})
	for _, key := range []string{"deleted", "expired"} {
		r.invoke("t", key, "fill", none)
	}
	r.outage(0) // so that the grains are not cached
	r.write("t", engine.Write{Key: "deleted", Op: wire.DeleteGrain})
	equal(t, "the grains", r.keys("t"), "expired")
	equal(t, "the next timer", r.pass(time.Hour).NextTimer, math.MaxInt64)
	equal(t, "the grains after the ttl", r.keys("t"), "")
	r.outage(10 * time.Hour)
	for _, key := range []string{"deleted", "expired"} {
		r.invoke("t", key, "note", handler.Text("reborn"))
		equal(t, "the list of "+key, r.log("t", key), "reborn")
		equal(t, "the map of "+key, len(r.entries("t", key, "m")), 0)
	}
	equal(t, "the timers that fired", r.payloads("out"), "")
}

func TestTTLCountsFromTheLastWrite(t *testing.T) {
	t.Parallel()
	r := newRig(t, ttlApp("ttl: 1h"), ttlActions(), engine.Config{})
	for _, key := range []string{"handler", "client", "read"} {
		r.invoke("t", key, "note", handler.Int(1))
	}
	r.pass(30 * time.Minute)
	r.invoke("t", "handler", "note", handler.Int(1))
	r.write("t", engine.Write{Key: "client", Op: wire.SetEntry, Map: "m", Value: handler.Int(1)})
	r.invoke("t", "read", "release", none)
	r.pass(30*time.Minute - time.Millisecond)
	equal(t, "the grains just before", r.keys("t"), "client handler read")
	r.pass(time.Millisecond)
	equal(t, "the grains after an hour", r.keys("t"), "client handler")
	r.outage(30 * time.Minute)
	r.pass(0)
	equal(t, "the grains after an outage", r.keys("t"), "")
}

func TestTTLSparesGrainsWithSomethingPending(t *testing.T) {
	t.Parallel()
	actions := ttlActions()
	actions["note"] = func(g *handler.Grain, m handler.Message) error {
		if m.Payload.Text() == "ask" {
			g.Call("t", "owes", "hold", none, handler.CallOptions{ReplyAction: "ring", Timeout: 100 * time.Hour})
		}
		return note(g, m)
	}
	on := actions["on"]
	actions["on"] = func(g *handler.Grain, m handler.Message) error {
		if !m.Payload.Exists() {
			return errors.New("stuck")
		}
		return on(g, m)
	}
	r := newRig(t, ttlApp("ttl: 1h"), actions, engine.Config{})
	r.invoke("t", "awaits", "note", handler.Text("ask"))
	for _, key := range []string{"blocked", "idle", "timer"} {
		r.invoke("t", key, "note", handler.Text("hello"))
	}
	r.alarms("timer", alarm{Name: "t", After: 10 * time.Hour})
	r.append("in", "blocked", none)
	r.pass(0)
	r.outage(9 * time.Hour)
	r.pass(0)
	equal(t, "the grains", r.keys("t"), "awaits blocked owes timer")

	r.invoke("t", "owes", "release", none)
	check(t, r.SetAside(r.ctx, engine.GrainRef{App: appName, Table: "t", Key: "blocked"}))
	r.pass(0)
	r.pass(time.Hour)
	r.pass(time.Minute)
	equal(t, "what was pending", r.payloads("out"), "awaits timer")
	equal(t, "the grains afterwards", r.keys("t"), "")
}

func TestDeployChangesTheTTLOfExistingGrains(t *testing.T) {
	t.Parallel()
	r := newRig(t, ttlApp(""), ttlActions(), engine.Config{})
	var writes []engine.Write
	for i := range 5000 {
		writes = append(writes, engine.Write{Key: fmt.Sprint(i), Op: wire.SetValue, Value: handler.Int(1)})
	}
	r.write("t", writes...)
	for _, ttl := range []string{"ttl: 1h", "", "ttl: 100h"} {
		check(t, r.deploy(ttlApp(ttl)))
		r.pass(0)
		r.pass(45 * time.Minute)
		equal(t, "the grains under "+ttl, len(r.scan("t")), len(writes))
	}
	r.invoke("t", "recent", "note", handler.Int(1))
	check(t, r.deploy(ttlApp("ttl: 2h")))
	r.outage(0)
	r.pass(0)
	equal(t, "the grains under a shorter ttl", r.keys("t"), "recent")
}
