// Command plugin counts events, and misbehaves as their payloads say until its config has fixed: true.
package main

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/grainmill/grainmill/handler"
)

func main() {
	handler.Serve(handler.Actions{"on": count}, handler.OnInit(func(_ context.Context, s handler.Setup) error {
		switch config := s.Config["H"].String(); {
		case strings.Contains(config, "initFails"):
			return errors.New("no database")
		case strings.Contains(config, "initExits"):
			os.Exit(4)
		}
		return nil
	}))
}

func count(g *handler.Grain, m handler.Message) error {
	g.SetValue(handler.Int(g.Value().Int() + 1))
	g.Reply(g.Value())
	if strings.Contains(g.Config().String(), `"fixed":true`) {
		return nil
	}
	switch m.Payload.Text() {
	case "loop":
		for {
		}
	case "exit":
		os.Exit(3)
	case "stray":
		g.Send("nowhere", "k", "on", handler.Value{})
	}
	return nil
}
