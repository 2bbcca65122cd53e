// Command bench measures Grainmill as users run it: the real binary, with default settings, through the SDK
// and a plugin. Each figure says how its result was checked. With -peers it runs Flink, Restate and NATS too, and prints the
// ratios. Run it from the repository's root:
//
//	go run ./bench [-peers] [-runs N] [WORKLOAD...]
package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
)

// workloads holds each workload by name. Each file adds its own.
var workloads = map[string]func(*bench) error{}

// headline is what runs if no workload is named. Some of the others take many minutes, and gigabytes of disk.
var headline = []string{"w1", "w2", "w3", "w4", "w4x3", "w5a", "w5b", "w5c", "w6", "start"}

// bench is one run of some workloads.
type bench struct {
	ctx     context.Context
	home    string // the peers and the input, which are kept between runs
	scratch string
	binary  string
	wrapper []string             // a command that servers are started through
	figures map[string][]float64 // one from each run

	serverLog io.Writer // if set, it takes the log of the servers that start
}

// report prints a figure and keeps it for the ratios.
func (b *bench) report(name string, figure float64, detail string) {
	b.figures[name] = append(b.figures[name], figure)
	fmt.Printf("%-34s %12s  %s\n", name, formatFigure(figure), detail)
}

// median returns 0 for a figure that has not been measured.
func (b *bench) median(name string) float64 {
	runs := slices.Sorted(slices.Values(b.figures[name]))
	if len(runs) == 0 {
		return 0
	}
	return (runs[(len(runs)-1)/2] + runs[len(runs)/2]) / 2
}

func (b *bench) printMedians() {
	for _, name := range slices.Sorted(maps.Keys(b.figures)) {
		if runs := b.figures[name]; len(runs) > 1 {
			fmt.Printf("%-34s %12s  median of %d, from %s to %s\n", name, formatFigure(b.median(name)), len(runs),
				formatFigure(slices.Min(runs)), formatFigure(slices.Max(runs)))
		}
	}
}

func formatFigure(figure float64) string {
	if figure < 100 {
		return fmt.Sprintf("%.3g", figure)
	}
	return fmt.Sprintf("%.0f", figure)
}

func main() {
	peers := flag.Bool("peers", false, "also install and run the peers, which needs a JDK 17, npm and micromamba")
	runs := flag.Int("runs", 1, "run everything this many times, in turn with the peers, and compare the medians")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx, flag.Args(), *peers, *runs); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, names []string, peers bool, runs int) (err error) {
	all := slices.Sorted(maps.Keys(workloads))
	if len(names) == 0 {
		names = headline
	}
	for _, name := range names {
		if workloads[name] == nil {
			return fmt.Errorf("there is no workload %q; there are %q", name, all)
		}
	}
	b := &bench{ctx: ctx, home: cmp.Or(os.Getenv("PEERS_HOME"), filepath.Join(os.TempDir(), "peers")), figures: map[string][]float64{}}
	if b.scratch, err = os.MkdirTemp("", "grainmill-bench"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	b.binary = filepath.Join(b.scratch, "grainmill")
	if _, err := b.command("go", "build", "-o", b.binary, "./cmd/grainmill"); err != nil {
		return err
	}
	for range runs {
		for _, name := range names {
			if err := workloads[name](b); err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
		if peers {
			if err := b.runPeers(); err != nil {
				return err
			}
		}
	}
	b.printMedians()
	b.printTargets()
	return nil
}
