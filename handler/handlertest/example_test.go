package handlertest_test

import (
	"fmt"
	"time"

	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/internal/testbed"
)

const cartsYAML = `
app_name: shop
topics:
  - topic_name: clicks
  - topic_name: reminders
tables:
  - table_name: carts
    action_handlers:
      - actions:
          - action_name: add
            subscriptions: [{subscription_name: clicks, topic_name: clicks}]
          - action_name: remind
`

var carts = handler.Actions{
	"add": func(g *handler.Grain, m handler.Message) error {
		g.SetValue(handler.Int(g.Value().Int() + 1))
		g.SetTimer("idle", m.Time.Add(time.Hour), "remind", m.Payload)
		return nil
	},
	"remind": func(g *handler.Grain, m handler.Message) error {
		g.Publish("reminders", g.Key(), m.Payload)
		return nil
	},
}

func Example() {
	t := new(testbed.ExampleT) // in a test, this is its *testing.T
	defer t.End()

	app := handlertest.FromYAML(t, cartsYAML, carts)
	app.Append("clicks", "ann", handler.Text("soap"))
	app.Advance(30 * time.Minute)
	app.Append("clicks", "ann", handler.Text("towel"))
	fmt.Println(app.Get("carts", "ann"), "items,", len(app.Events("reminders")), "reminders")

	app.Advance(24 * time.Hour)
	for _, e := range app.Events("reminders") {
		fmt.Println(e.At.Format("15:04"), e.Key, e.Payload)
	}
	// Output:
	// 2 items, 0 reminders
	// 01:30 ann "towel"
}
