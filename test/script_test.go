package test

import (
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/grainmill/grainmill/handler"
)

// script is a turn, written out so that a handler and a model can both run it.
type script struct {
	Ops []op
	// Spoiled is run in place of Ops by the first attempt, which then fails in the way that Fault says.
	Spoiled []op
	Fault   string // "", "error", "panic", "misuse", or "reject", which has no second attempt
}

type op struct {
	Kind     string
	Name     string // of a map, a list, a timer or a receiving grain
	From, To int    // map keys by number, or list indexes
	Size     int    // of values
	Timer    *script
}

const mapKeys = 2000 // several pages

// mapKey numbers keys in order. The first is empty, which as the end of a range means no end.
func mapKey(n int) string {
	if n == 0 {
		return ""
	}
	return fmt.Sprintf("%04d\x00\xff", n)
}

func (o op) value(n int) string { return fmt.Sprint(o.To, "/", n, strings.Repeat("v", o.Size)) }

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// partNames are prefixes of one another, which a careless layout would mix up.
var partNames = []string{"", "a", "a0"}

func randomScript(rng *rand.Rand, depth int) *script {
	s := &script{Ops: randomOps(rng, depth)}
	if rng.IntN(5) == 0 {
		s.Spoiled, s.Fault = randomOps(rng, depth), pick(rng, "error", "panic", "misuse", "reject")
	}
	return s
}

func randomOps(rng *rand.Rand, depth int) []op {
	ops := make([]op, 1+rng.IntN(6))
	for i := range ops {
		o := op{Name: pick(rng, partNames...), From: rng.IntN(mapKeys), Size: pick(rng, 0, 0, 0, 20, 300)}
		o.To = o.From + pick(rng, 0, 1, 1, 3, 20, 150, 600)
		o.Kind = pick(rng, "set", "unset", "get", "put", "put", "put", "remove", "lookup", "range", "range", "sweep", "clear",
			"append", "append", "items", "trim", "timer", "timer", "cancel", "send")
		switch {
		case rng.IntN(120) == 0:
			o.Kind = "delete"
		case o.Kind == "timer" && depth < 2:
			o.Timer = randomScript(rng, depth+1)
		case o.Kind == "timer":
			o.Kind = "cancel"
		case o.Kind == "range" || o.Kind == "clear" || o.Kind == "sweep":
			o.From, o.To = o.From*min(rng.IntN(8), 1), o.To*min(rng.IntN(8), 1)
		}
		ops[i] = o
	}
	return ops
}

// seen digests what a turn reads.
type seen struct{ lines []string }

func (s *seen) add(kind string, count int, values ...string) {
	h := fnv.New32a()
	for _, v := range values {
		h.Write([]byte(v + "|"))
	}
	s.lines = append(s.lines, fmt.Sprintf("%s:%d:%d:%x", kind, count, len(values), h.Sum32()))
}

func (s *seen) String() string { return strings.Join(s.lines, ",") }

// runScript is the action. It publishes what it has read.
func runScript(g *handler.Grain, m handler.Message, s script) error {
	ops, spoiled := s.Ops, s.Fault != "" && m.Attempt == 1
	if spoiled {
		ops = s.Spoiled
	}
	var reads seen
	for _, o := range ops {
		runOp(g, m, o, &reads)
	}
	g.Publish("reads", g.Key(), handler.Text(reads.String()))
	switch {
	case !spoiled:
		return nil
	case s.Fault == "panic":
		panic("spoiled")
	case s.Fault == "misuse":
		g.Send("nowhere", "", "note", none)
	case s.Fault == "reject":
		return handler.Reject(errors.New("spoiled"))
	}
	return errors.New("spoiled")
}

func runOp(g *handler.Grain, m handler.Message, o op, reads *seen) {
	entries, list := g.Map(o.Name), g.List(o.Name)
	var values []string
	switch o.Kind {
	case "set":
		g.SetValue(handler.Text(o.value(0)))
	case "unset":
		g.SetValue(none)
	case "get":
		reads.add(o.Kind, 0, g.Value().Text())
	case "put":
		for n := o.From; n < o.To; n++ {
			entries.Put(mapKey(n), handler.Text(o.value(n)))
		}
	case "remove":
		entries.Delete(mapKey(o.From))
	case "lookup":
		reads.add(o.Kind, entries.Len(), entries.Get(mapKey(o.From)).Text())
	case "range", "sweep":
		for key, v := range entries.Range(mapKey(o.From), mapKey(o.To)) {
			if values = append(values, key, v.Text()); o.Kind == "sweep" && len(values)%3 == 0 {
				entries.Delete(key)
			}
		}
		reads.add(o.Kind, entries.Len(), values...)
	case "clear":
		entries.DeleteRange(mapKey(o.From), mapKey(o.To))
	case "append":
		for n := range (o.To - o.From + 2) / 3 {
			list.Append(handler.Text(o.value(n)))
		}
	case "items":
		for _, v := range list.Range(o.From%50, o.To) {
			values = append(values, v.Text())
		}
		reads.add(o.Kind, list.Len(), append(values, list.Get(o.From%200).Text())...)
	case "trim":
		list.Trim(o.To - o.From)
	case "timer":
		g.SetTimer(o.Name, m.Time.Add(time.Duration(1+o.From%300)*time.Millisecond), "run", handler.JSON(o.Timer))
	case "cancel":
		g.CancelTimer(o.Name)
	case "send":
		g.Send("inboxes", o.Name, "take", handler.JSON([]string{g.Key(), o.value(0)}))
	case "delete":
		g.Delete()
	}
}
