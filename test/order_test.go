package test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
)

const orderApp = `
topics: [{topic_name: in}]
tables:
  - table_name: senders
    action_handlers:
      - {name: S, type: go, actions: [{action_name: pass, subscriptions: [{subscription_name: s, topic_name: in}]}]}
  - table_name: receivers
    action_handlers:
      - name: R
        type: go
        actions:
          - action_name: sent
          - {action_name: routed, subscriptions: [{subscription_name: r, topic_name: in, topic_key: to}]}
`

type numbered struct {
	From string
	To   string `json:"to"`
	N    int64
	Snag string // "slow" or "fail"
}

// Slow turns, failures and restarts send messages through the mailboxes on disk, with others in memory
// before and behind them.
func TestEventsAndSendsKeepTheirOrder(t *testing.T) {
	record := func(way string) handler.Action {
		return handler.Typed(func(g *handler.Grain, m handler.Message, p numbered) error {
			if p.Snag == "slow" {
				time.Sleep(3 * time.Millisecond)
			}
			if g.List(way + p.From).Append(handler.Int(p.N)); way == "pass" {
				g.Send("receivers", p.To, "sent", m.Payload)
			}
			if p.Snag == "fail" && m.Attempt == 1 {
				return errors.New("snag")
			}
			return nil
		})
	}
	actions := handler.Actions{"pass": record("pass"), "sent": record("sent"), "routed": record("routed")}
	eachSeed(t, 8, func(t *testing.T, _ uint64, rng *rand.Rand) {
		r := newRig(t, orderApp, actions, randomSizes(rng))
		want := map[[3]string][]handler.Value{} // by table, key and list
		for n := int64(0); n < 3000; {
			var packed []byte
			for range 1 + rng.IntN(100) {
				p := numbered{From: fmt.Sprint(rng.IntN(6)), To: fmt.Sprint(rng.IntN(3)), N: n}
				if n++; rng.IntN(50) == 0 {
					p.Snag = pick(rng, "slow", "fail")
				}
				packed = append(packed, pack(p.From, handler.JSON(p))...)
				for _, place := range [][3]string{{"senders", p.From, "pass" + p.From}, {"receivers", p.To, "sent" + p.From}, {"receivers", p.To, "routed" + p.From}} {
					want[place] = append(want[place], handler.Int(p.N))
				}
			}
			r.appendPacked("in", packed)
			if r.clock.Add(10); rng.IntN(15) == 0 {
				r.outage(0)
			}
		}
		r.drain()
		for place, numbers := range want {
			equal(t, fmt.Sprint(place), r.items(place[0], place[1], place[2]), numbers)
		}
	})
}

func TestEventWithoutItsRoutingFieldIsADeadLetter(t *testing.T) {
	t.Parallel()
	b := start(t, strings.NewReplacer("{topic_name: in}]\ntables", "{topic_name: in}, {topic_name: errors}]\ntables",
		"action_name: routed,", "action_name: routed, error_sink_topic: errors,").Replace(orderApp),
		handler.Actions{"pass": note, "sent": note, "routed": note})
	b.append("in", "k", client.JSON(map[string]string{"too": "ann"}), client.JSON(map[string]string{"to": "ann"}))
	equal(t, "the dead letters", b.settle().DeadCount, 1)
	letter := b.dead()[0]
	wantText(t, fmt.Sprint(letter.Action, " ", letter.Key, " ", letter.Payload, " ", letter.Error), `routed k {"too":"ann"}`, `field "to"`)
	equal(t, "the next event", b.log("receivers", "ann"), `{"to":"ann"}`)
	wantText(t, show(b.events("errors"), func(e client.LoggedEvent) string { return e.Payload.String() }),
		`"table":"receivers","key":null,"action":"routed"`, `"payload":{"too":"ann"}`)
}
