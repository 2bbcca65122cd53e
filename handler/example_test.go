package handler_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/internal/testbed"
)

// start runs actions in the test kit as those of the table "things". The topic "in" feeds the action "take".
func start(actions handler.Actions, options ...handler.Option) (app *handlertest.App, stop func()) {
	yaml := `
app_name: example
topics: [{topic_name: in}]
tables:
  - table_name: things
    action_handlers:
      - name: Things
        config: {greeting: hello}
        handles_multiple_actions: true
        actions:`
	for name := range actions {
		yaml += "\n          - action_name: " + name
		if name == "take" {
			yaml += "\n            subscriptions: [{subscription_name: all, topic_name: in}]"
		}
	}
	t := new(testbed.ExampleT)
	return handlertest.FromYAML(t, yaml, actions, options...), t.End
}

// A plugin would give these actions to Serve. Here they run in the test kit.
func Example() {
	app, stop := start(handler.Actions{"take": func(g *handler.Grain, m handler.Message) error {
		counts, word := g.Map("counts"), m.Payload.Text()
		counts.Put(word, handler.Int(counts.Get(word).Int()+1))
		return nil
	}})
	defer stop()

	for _, word := range []string{"mill", "meal", "mill"} {
		app.Append("in", "m", handler.Text(word))
	}
	fmt.Println(app.Map("things", "m", "counts"))
	// Output: map[meal:1 mill:2]
}

func ExampleTyped() {
	type order struct{ Count, Price int64 }
	app, stop := start(handler.Actions{"total": handler.Typed(func(g *handler.Grain, _ handler.Message, o order) error {
		g.Reply(handler.Int(o.Count * o.Price))
		return nil
	})})
	defer stop()

	fmt.Println(app.Invoke("things", "cart", "total", handler.JSON(order{Count: 3, Price: 5})))
	// Output: 15 <nil>
}

func ExampleReject() {
	app, stop := start(handler.Actions{"take": func(g *handler.Grain, m handler.Message) error {
		if g.SetValue(m.Payload); m.Payload.Int() < 0 {
			return handler.Reject(errors.New("it is negative")) // undoes SetValue
		}
		return nil
	}})
	defer stop()

	app.Append("in", "stock", handler.Int(4))
	app.Append("in", "stock", handler.Int(-1))
	fmt.Println(app.Get("things", "stock"), app.DeadLetters()[0].Error)
	// Output: 4 it is negative
}

func ExampleBatch() {
	app, stop := start(handler.Actions{"take": handler.Batch(func(g *handler.Grain, batch []handler.Message) error {
		sum := g.Value().Int()
		for _, m := range batch {
			sum += m.Payload.Int()
		}
		g.SetValue(handler.Int(sum))
		return nil
	})})
	defer stop()

	app.AppendEvents("in", handlertest.Event{Key: "sum", Payload: handler.Int(2)}, handlertest.Event{Key: "sum", Payload: handler.Int(3)})
	fmt.Println(app.Get("things", "sum"))
	// Output: 5
}

func ExampleOnInit() {
	var config struct{ Greeting string }
	app, stop := start(handler.Actions{"greet": func(g *handler.Grain, _ handler.Message) error {
		g.Reply(handler.Text(config.Greeting + ", " + g.Key()))
		return nil
	}}, handler.OnInit(func(_ context.Context, s handler.Setup) error { return s.Config["Things"].Decode(&config) }))
	defer stop()

	fmt.Println(app.Invoke("things", "ann", "greet", handler.Value{}))
	// Output: "hello, ann" <nil>
}

func ExampleGrain_List() {
	app, stop := start(handler.Actions{"take": func(g *handler.Grain, m handler.Message) error {
		g.List("latest").Append(m.Payload)
		g.List("latest").Trim(3)
		return nil
	}})
	defer stop()

	for n := range int64(5) {
		app.Append("in", "sensor", handler.Int(n))
	}
	fmt.Println(app.List("things", "sensor", "latest"))
	// Output: [2 3 4]
}

func ExampleGrain_SetTimer() {
	app, stop := start(handler.Actions{
		"take": func(g *handler.Grain, m handler.Message) error {
			g.SetValue(handler.Text("online"))
			g.SetTimer("silence", m.Time.Add(time.Minute), "lost", handler.Value{}) // replaces the one before
			return nil
		},
		"lost": func(g *handler.Grain, _ handler.Message) error {
			g.SetValue(handler.Text("offline"))
			return nil
		},
	})
	defer stop()

	for _, silence := range []time.Duration{50 * time.Second, 50 * time.Second, time.Minute} {
		app.Append("in", "sensor", handler.Value{})
		app.Advance(silence)
		fmt.Println(app.Get("things", "sensor"))
	}
	// Output:
	// "online"
	// "online"
	// "offline"
}

// The shop asks the stock, and keeps its own caller waiting for the answer.
func ExampleGrain_Call() {
	app, stop := start(handler.Actions{
		"order": func(g *handler.Grain, m handler.Message) error {
			g.Call("things", "stock", "reserve", m.Payload, handler.CallOptions{ReplyAction: "reserved", Cookie: handler.Text(g.DeferReply())})
			return nil
		},
		"reserve": func(g *handler.Grain, m handler.Message) error {
			left := g.Value().Int() - m.Payload.Int()
			if left < 0 {
				return handler.Reject(errors.New("out of stock"))
			}
			g.SetValue(handler.Int(left))
			g.Reply(handler.Int(left))
			return nil
		},
		"reserved": func(g *handler.Grain, m handler.Message) error {
			if m.Err != nil {
				g.RejectTo(m.Cookie.Text(), m.Err)
			} else {
				g.ReplyTo(m.Cookie.Text(), m.Payload)
			}
			return nil
		},
	})
	defer stop()

	app.Put("things", "stock", handler.Int(5))
	for range 2 {
		fmt.Println(app.Invoke("things", "shop", "order", handler.Int(3)))
	}
	// Output:
	// 2 <nil>
	// null out of stock
}
