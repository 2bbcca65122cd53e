package client_test

import (
	"context"
	"errors"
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

// A call with an idempotency key takes effect once, however often it is made.
func ExampleTable_Invoke() {
	addr, stop := startDemoServer()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(addr)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)

	counters := c.Table("demo", "counters")
	for range 2 {
		fmt.Println(counters.Invoke(ctx, "ann", "add", client.JSON(map[string]int{"n": 5}), client.WithID("order 17")))
	}
	_, err = counters.Invoke(ctx, "ann", "work", client.JSON(map[string]string{"reject": "closed today"}))
	fmt.Println(errors.Is(err, client.ErrRejected), err)
	// Output:
	// 5 <nil>
	// 5 <nil>
	// true closed today
}

// A consumer goes on where it stopped.
func ExampleTopic_Read() {
	addr, stop := startDemoServer()
	defer stop()

	ctx := context.Background()
	c, err := client.Dial(addr)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close(ctx)

	notes := c.Topic("demo", "notes")
	for _, text := range []string{"first", "second"} {
		if err := notes.Append(ctx, client.Event{Payload: client.Text(text)}); err != nil {
			log.Fatal(err)
		}
		position, err := notes.Position(ctx, "printer")
		if err != nil {
			log.Fatal(err)
		}
		for e, err := range notes.Read(ctx, client.After(position)) {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(e.Payload.Text())
			if err := notes.Commit(ctx, "printer", e.Position); err != nil {
				log.Fatal(err)
			}
		}
	}
	// Output:
	// first
	// second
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
