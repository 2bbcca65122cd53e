// Command factory runs app.yaml on a server of its own, beside a stand-in for the integration server that the app
// calls. It posts a few readings, and then takes yours until it is interrupted.
package main

import (
	"context"
	_ "embed"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/server"
)

//go:embed app.yaml
var app string

const readings = `[{"symbol": "soap", "amount": 95}, {"symbol": "soap", "amount": 125}, {"symbol": "candles", "amount": 40}]`

func main() {
	plant := flag.String("plant", "127.0.0.1:8006", "the `ADDR` that takes readings")
	integrator := flag.String("integrator", "127.0.0.1:8888", "the `ADDR` of the stand-in")
	minute := flag.Duration("minute", 5*time.Second, "how long the app's minute lasts")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, *plant, *integrator, *minute); err != nil {
		fmt.Fprintln(os.Stderr, "factory:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, plant, integrator string, minute time.Duration) error {
	standIn, err := startIntegrator(integrator)
	if err != nil {
		return err
	}
	defer standIn.Stop()
	data, err := os.MkdirTemp("", "factory")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)
	s, err := server.Start(server.Config{Data: data, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer s.Close()
	adapted := strings.NewReplacer("127.0.0.1:8006", plant, "127.0.0.1:8888", integrator, "1 min", fmt.Sprint(minute.Milliseconds(), " millisec"))
	if _, err := s.DeploySource(ctx, "app.yaml", []byte(adapted.Replace(app))); err != nil {
		return err
	}

	url := "http://" + plant + "/production"
	response, err := http.Post(url, "application/json", strings.NewReader(readings))
	if err != nil {
		return err
	}
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		return fmt.Errorf("post readings: %s", response.Status)
	}
	fmt.Printf("Posted %s\nThe integrator's answer is logged in %v. Post your own, or press Ctrl-C:\n\n", readings, minute)
	fmt.Printf("  curl %s -d '{\"symbol\": \"glue\", \"amount\": 250}'\n\n", url)
	<-ctx.Done()
	return nil
}
