package console_test

import (
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

const shopYAML = `
app_name: shop
topics:
  - {topic_name: orders, key_name: customer}
  - {topic_name: payments, key_name: customer}
  - {topic_name: sales, key_name: sku, schema: "sku string, amount double"}
tables:
  - table_name: customers
    action_handlers:
      - name: Customers
        type: go
        actions:
          - action_name: placeOrder
            subscriptions: [{subscription_name: ordering, topic_name: orders, topic_key: customer}]
          - action_name: pay
            subscriptions: [{subscription_name: paying, topic_name: payments, topic_key: customer}]
  - table_name: stock
    action_handlers:
      - {name: Stock, type: go, actions: [{action_name: reserve}]}
  - table_name: ledger
    key_type: long
    action_handlers:
      - {name: Ledger, type: go, actions: [{action_name: book}]}
  - table_name: reports
    action_handlers:
      - name: Reports
        type: window
        actions:
          - action_name: revenue
            partition_by: sku
            query: from sales#window.length(120) select sku, sum(amount) as total having total > 11000 insert into bestsellers
sources:
  - {source_name: checkout, type: http, url: "http://%s/orders", topic_name: orders}
sinks:
  - {sink_name: audit, type: log, topic_name: bestsellers, priority: debug}
`

type order struct {
	Customer string  `json:"customer"`
	SKU      string  `json:"sku,omitempty"`
	Amount   float64 `json:"amount"`
	Fail     string  `json:"fail,omitempty"`
	Reject   string  `json:"reject,omitempty"`
}

var shopActions = handler.Actions{
	"placeOrder": handler.Typed(func(g *handler.Grain, m handler.Message, o order) error {
		g.SetValue(m.Payload)
		g.List("history").Append(m.Payload)
		g.Map("bought").Put(o.SKU, handler.Int(g.Map("bought").Get(o.SKU).Int()+1))
		g.SetTimer("reminder", g.Now().Add(time.Hour), "pay", m.Payload)
		g.Send("stock", o.SKU, "reserve", m.Payload)
		g.Count("orders", 1)
		return nil
	}),
	"reserve": handler.Typed(func(g *handler.Grain, _ handler.Message, o order) error {
		g.SetValue(handler.Int(g.Value().Int() - 1))
		g.Publish("sales", o.SKU, handler.JSON(map[string]any{"sku": o.SKU, "amount": o.Amount}))
		return nil
	}),
	// pay fails or rejects as it is told, until the stock has a grain "mended".
	"pay": handler.Typed(func(g *handler.Grain, _ handler.Message, o order) error {
		if o.Fail+o.Reject != "" && !g.Lookup("stock", "mended").Exists() {
			if o.Fail != "" {
				return errors.New(o.Fail)
			}
			return handler.Reject(errors.New(o.Reject))
		}
		g.Send("ledger", fmt.Sprint(int(o.Amount)), "book", handler.Int(1))
		return nil
	}),
	"book": func(g *handler.Grain, m handler.Message) error {
		g.SetValue(handler.Int(g.Value().Int() + m.Payload.Int()))
		g.Reply(g.Value())
		return nil
	},
}

const adminToken = "the-admin-token-of-the-console-tests-0123456789"

type shop struct {
	*client.Client
	t             *testing.T
	url, checkout string
}

func openShop(t *testing.T, requireAuth bool) shop {
	checkout := testbed.FreeAddr(t)
	s, err := server.Start(server.Config{
		Data: t.TempDir(), Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Shards: 2, Actions: shopActions,
		AdminToken: adminToken, RequireAuth: requireAuth, Logger: slog.New(slog.DiscardHandler),
		Prepare: func(s *server.Server) error {
			_, err := s.DeploySource(t.Context(), "app.yaml", fmt.Appendf(nil, shopYAML, checkout))
			return err
		},
	})
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return shop{testbed.Dial(t, s.Addr(), client.WithToken(adminToken)), t, "http://" + s.HTTPAddr(), "http://" + checkout + "/orders"}
}

func (s shop) append(topic string, orders ...order) {
	s.t.Helper()
	var events []client.Event
	for _, o := range orders {
		events = append(events, client.Event{Key: o.Customer, Payload: handler.JSON(o)})
	}
	_, err := s.Topic("shop", topic).AppendBatch(testbed.Context(s.t), "", events)
	check(s.t, err)
}

func (s shop) settle() client.Settled {
	s.t.Helper()
	settled, err := s.Settle(testbed.Context(s.t), "shop")
	check(s.t, err)
	return settled
}
