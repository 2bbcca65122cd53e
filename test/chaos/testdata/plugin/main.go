// Command plugin serves the bank, the word count and timers.yaml.
package main

import (
	"fmt"
	"maps"
	"time"

	"github.com/grainmill/grainmill/handler"
	bank "github.com/grainmill/grainmill/samples/bank/actions"
	wordcount "github.com/grainmill/grainmill/samples/wordcount/actions"
)

func main() {
	actions := handler.Actions{"set": handler.Typed(set), "ring": handler.Typed(ring), "tally": handler.Typed(tally)}
	maps.Copy(actions, bank.All)
	maps.Copy(actions, wordcount.All)
	handler.Serve(actions)
}

type alarm struct {
	Name   string `json:"name"`
	Millis int64  `json:"millis"`
	Tally  string `json:"tally"`

	Due    int64  `json:"due"`
	Clock  string `json:"clock"`
	Number int64  `json:"number"` // among the rings of its clock for its tally
}

func set(g *handler.Grain, _ handler.Message, a alarm) error {
	a.Due = g.Now().UnixMilli() + a.Millis
	g.SetTimer(a.Name, time.UnixMilli(a.Due), "ring", handler.JSON(a))
	return nil
}

func ring(g *handler.Grain, _ handler.Message, a alarm) error {
	if early := a.Due - time.Now().UnixMilli(); early > 0 {
		return handler.Reject(fmt.Errorf("%s rings %d ms early", a.Name, early))
	}
	a.Clock, a.Number = g.Key(), increment(g, "sent", a.Tally)
	g.Publish("rings", g.Key(), handler.JSON(a))
	g.SetValue(handler.Text(a.Name))
	return nil
}

func tally(g *handler.Grain, _ handler.Message, a alarm) error {
	if want := increment(g, "received", a.Clock); a.Number != want {
		return handler.Reject(fmt.Errorf("ring %d of %s came as number %d", a.Number, a.Clock, want))
	}
	if a.Number%8 == 0 && !g.Lookup("clocks", a.Clock).Exists() {
		return handler.Reject(fmt.Errorf("%s has rung, but has not committed", a.Clock))
	}
	increment(g, "counts", a.Name)
	return nil
}

func increment(g *handler.Grain, name, key string) int64 {
	n := g.Map(name).Get(key).Int() + 1
	g.Map(name).Put(key, handler.Int(n))
	return n
}
