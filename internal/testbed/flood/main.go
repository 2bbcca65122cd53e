// Command flood is the plugin of an app that overloads its server in several ways.
package main

import (
	"time"

	"github.com/grainmill/grainmill/handler"
)

func main() {
	handler.Serve(handler.Actions{
		"count":  counting(func(*handler.Grain, handler.Message) {}),
		"dawdle": counting(func(*handler.Grain, handler.Message) { time.Sleep(200 * time.Millisecond) }),
		"loop":   counting(func(g *handler.Grain, m handler.Message) { g.Send("t", g.Key(), "loop", m.Payload) }),
		"double": counting(func(g *handler.Grain, m handler.Message) {
			g.Send("t", g.Key(), "double", m.Payload)
			g.Send("t", g.Key(), "double", m.Payload)
		}),
		"spread": counting(func(g *handler.Grain, m handler.Message) {
			g.Send("t", g.Key()+"0", "spread", m.Payload)
			g.Send("t", g.Key()+"1", "spread", m.Payload)
		}),
		"enter": counting(func(g *handler.Grain, m handler.Message) { g.Map("m").Put(m.ID.String(), m.Payload) }),
	})
}

// counting makes an action that also counts its turns, in its grain and in the counter "turns".
func counting(turn func(*handler.Grain, handler.Message)) handler.Action {
	return func(g *handler.Grain, m handler.Message) error {
		turn(g, m)
		g.SetValue(handler.Int(g.Value().Int() + 1))
		g.Reply(g.Value())
		g.Count("turns", 1)
		return nil
	}
}
