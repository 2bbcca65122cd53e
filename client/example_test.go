package client_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed/demo"
	"github.com/grainmill/grainmill/server"
)

func Example() {
	addr, stop := startDemoServer()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(addr)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)

	adds := c.Topic("demo", "adds")
	for _, name := range []string{"ann", "bob", "ann"} {
		if err := adds.AppendAsync(ctx, client.Event{Key: name, Payload: client.JSON(map[string]int{"n": 2})}); err != nil {
			log.Fatal(err)
		}
	}
	if err := c.Wait(ctx, "demo"); err != nil {
		log.Fatal(err)
	}
	for grain, err := range c.Table("demo", "counters").Scan(ctx, client.Range{}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(grain.Key, grain.Value.Int())
	}
	// Output:
	// ann 4
	// bob 2
}

func startDemoServer() (addr string, stop func()) {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	s, err := server.Start(server.Config{Data: dir, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", Actions: demo.Actions})
	if err == nil {
		_, err = s.DeploySource(context.Background(), "app.yaml", []byte(demo.YAML))
	}
	if err != nil {
		log.Fatal(err)
	}
	return s.Addr(), func() {
		s.Close()
		os.RemoveAll(dir)
	}
}
