package server_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/server"
)

const visitsApp = `
app_name: site
tables:
  - table_name: pages
    action_handlers:
      - {name: Pages, type: go, actions: [{action_name: visit}]}
`

func visit(g *handler.Grain, _ handler.Message) error {
	g.SetValue(handler.Int(g.Value().Int() + 1))
	g.Reply(g.Value())
	return nil
}

// A server inside your own program, with its actions linked in.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	s, err := server.Start(server.Config{Data: dir, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Actions: handler.Actions{"visit": visit}})
	if err != nil {
		log.Fatal(err)
	}
	defer s.Close()
	if _, err := s.DeploySource(ctx, "app.yaml", []byte(visitsApp)); err != nil {
		log.Fatal(err)
	}

	c, err := s.Client()
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)
	for range 2 {
		fmt.Println(c.Table("site", "pages").Invoke(ctx, "/home", "visit", client.Value{}))
	}
	// Output:
	// 1 <nil>
	// 2 <nil>
}
