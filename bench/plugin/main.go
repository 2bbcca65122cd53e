// Command plugin serves the actions of the benchmark's app.
package main

import (
	"time"

	"github.com/grainmill/grainmill/handler"
)

func main() {
	handler.Serve(handler.Actions{"count": count, "add": add, "sleep": sleep, "arm": arm, "echo": echo})
}

func count(g *handler.Grain, _ handler.Message) error {
	g.SetValue(handler.Int(g.Value().Int() + 1))
	return nil
}

func add(g *handler.Grain, m handler.Message) error {
	err := count(g, m)
	g.Reply(g.Value())
	return err
}

func sleep(g *handler.Grain, m handler.Message) error {
	time.Sleep(50 * time.Millisecond)
	return count(g, m)
}

func echo(g *handler.Grain, m handler.Message) error {
	g.Publish("log", m.Key, m.Payload)
	return nil
}

func arm(g *handler.Grain, _ handler.Message) error {
	g.SetTimer("alarm", g.Now().Add(time.Second), "count", handler.Value{})
	return nil
}
