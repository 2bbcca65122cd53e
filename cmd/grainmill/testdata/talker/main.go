// Talker is a plugin that logs and prints what it is given.
package main

import (
	"errors"
	"fmt"

	"github.com/grainmill/grainmill/handler"
)

func main() {
	handler.Serve(handler.Actions{"talk": func(g *handler.Grain, m handler.Message) error {
		text := m.Payload.Text()
		g.Logger().Debug("whisper")
		g.Logger().WithGroup("said").Info(text, "text", text, "n", int64(1)<<60)
		fmt.Println(text, "printed")
		return errors.New(text)
	}})
}
