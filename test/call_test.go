package test

import (
	"context"
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/testbed"
)

var callApp = oneTable("", "answered", "serve", "release")

// callActions call the grain that the payload names. What that grain does depends on its key.
var callActions = handler.Actions{
	"on": act(func(g *handler.Grain, m handler.Message) {
		g.Call("t", m.Payload.Text(), "serve", handler.Text(g.Key()), handler.CallOptions{ReplyAction: "answered", Cookie: m.Payload, Timeout: time.Minute})
	}),
	"serve": func(g *handler.Grain, m handler.Message) error {
		switch g.Key() {
		case "replies":
			g.Reply(handler.Text("hello-" + m.Payload.Text()))
		case "rejects":
			return handler.Reject(errors.New("no-funds"))
		case "fails":
			return errors.New("broken")
		case "silent":
		default:
			g.SetValue(handler.Text(g.DeferReply()))
		}
		return nil
	},
	// release answers, twice, the call that another grain has deferred.
	"release": act(func(g *handler.Grain, m handler.Message) {
		token := g.Lookup("t", m.Payload.Text()).Text()
		if m.Payload.Text() == "refused" {
			g.RejectTo(token, errors.New("too-late"))
		}
		g.ReplyTo(token, handler.Text("first"))
		g.ReplyTo(token, handler.Text("second"))
	}),
	"answered": act(func(g *handler.Grain, m handler.Message) {
		outcome := plain(m.Payload)
		if errors.Is(m.Err, handler.ErrTimeout) {
			outcome = "time-out"
		} else if m.Err != nil {
			outcome = m.Err.Error()
		}
		g.Map("outcomes").Put(m.Cookie.Text(), handler.Text(g.Map("outcomes").Get(m.Cookie.Text()).Text()+outcome))
	}),
}

func (r *rig) outcomes(key string) string {
	r.t.Helper()
	return show(r.entries("t", key, "outcomes"), func(e engine.Entry) string { return e.Key + ":" + e.Value.Text() })
}

func TestCallGetsExactlyOneOutcome(t *testing.T) {
	t.Parallel()
	r := newRig(t, callApp, callActions, engine.Config{})
	r.append("in", "caller", texts("replies rejects fails silent late deferred refused")...)
	equal(t, "the dead letters", r.pass(0).DeadCount, 0)
	equal(t, "the outcomes at once", r.outcomes("caller"), "rejects:no-funds replies:hello-caller silent:null")

	r.outage(time.Minute - time.Millisecond)
	r.invoke("t", "third", "release", handler.Text("deferred"))
	r.invoke("t", "third", "release", handler.Text("refused"))
	r.pass(0)
	r.pass(time.Millisecond)
	r.invoke("t", "third", "release", handler.Text("late"))
	r.pass(time.Hour)
	equal(t, "the outcomes", r.outcomes("caller"),
		"deferred:first fails:time-out late:time-out refused:too-late rejects:no-funds replies:hello-caller silent:null")
}

func TestDeferredReplyToAClientSurvivesARestart(t *testing.T) {
	t.Parallel()
	b := start(t, callApp, callActions)
	abandoned, abandon := context.WithCancel(b.ctx)
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = b.table("t").Invoke(abandoned, "deferred", "serve", none, client.WithID("id")) })
	testbed.Eventually(t, "the token to be stored", func() bool { return b.grains("t") != "" })
	abandon()
	caller.Wait()
	b.restart()
	b.invoke("t", "third", "release", client.Text("deferred"))
	b.wait()
	b.restart()
	equal(t, "the reply", b.invoke("t", "deferred", "serve", none, client.WithID("id")).Text(), "first")
}

// Each grain calls the other, which calls it back before it answers, many levels deep and from both ends.
func TestCyclesOfCallsDoNotDeadlock(t *testing.T) {
	t.Parallel()
	other := map[string]string{"a": "b", "b": "a", "self": "self"}
	b := start(t, oneTable("", "answered"), handler.Actions{
		"on": act(func(g *handler.Grain, m handler.Message) {
			if depth := m.Payload.Int(); depth > 0 {
				options := handler.CallOptions{ReplyAction: "answered", Cookie: handler.Text(g.DeferReply()), Timeout: time.Hour}
				g.Call("t", other[g.Key()], "on", handler.Int(depth-1), options)
			}
		}),
		"answered": act(func(g *handler.Grain, m handler.Message) { g.ReplyTo(m.Cookie.Text(), handler.Int(m.Payload.Int()+1)) }),
	})
	var callers sync.WaitGroup
	for key := range other {
		for depth := range int64(20) {
			callers.Go(func() {
				if reply, err := b.table("t").Invoke(b.ctx, key, "on", client.Int(depth)); err != nil || reply.Int() != depth {
					t.Errorf("%s at depth %d gave %v, %v", key, depth, reply, err)
				}
			})
		}
	}
	callers.Wait()
	equal(t, "the grains left", b.grains("t"), "")
}
