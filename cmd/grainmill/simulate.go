package main

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"sort"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/heap"
	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/show"
	"github.com/grainmill/grainmill/internal/simulate"
)

func simulateCommand() *cobra.Command {
	var until int64
	cmd := &cobra.Command{
		Use:   "simulate APP FILE --until MS",
		Short: "Run an app on a virtual clock, with no server",
		Long: "Run an app on a virtual clock, with no server. FILE, or standard input for -, has lines of\n" +
			`{"topic","time","payload"} in order of time, with "key" and "headers" if wanted. Every event that the app` + "\n" +
			`publishes is printed as {"topic","at","time","key","expired","payload"}. Times are Unix milliseconds.`,
		Example: "  grainmill simulate app.yaml events.jsonl --until 120000",
		Args:    exactly(2),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if until < 0 || until > simulate.MaxTime {
			return fmt.Errorf("--until must be Unix milliseconds, from 0 to %d", int64(simulate.MaxTime))
		}
		bundle, err := build.Load(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		defer bundle.Close()
		inputs, err := readInputs(args[1], bundle.App)
		if err != nil {
			return err
		}
		if !cmd.Flag("until").Changed && len(inputs) > 0 {
			until = inputs[len(inputs)-1].At
		}
		due := sort.Search(len(inputs), func(i int) bool { return inputs[i].At > until })
		if due < len(inputs) {
			note("--until %d leaves out %d of %s", until, len(inputs)-due, plural.Of(len(inputs), "event"))
		}
		heap.Tune()
		outcome, err := simulate.Run(cmd.Context(), engine.Deployment{App: bundle.App, Binaries: bundle.Binaries}, inputs[:due], until, os.Stderr)
		if err != nil {
			return err
		}
		return printOutcome(cmd.OutOrStdout(), outcome)
	}
	cmd.Flags().Int64Var(&until, "until", 0, "run the clock up to and including Unix time `MS` (default: the last event's)")
	return cmd
}

func readInputs(arg string, a *app.App) ([]simulate.Input, error) {
	in, name, err := openInput(arg)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	inputs, err := simulate.ReadInput(in, a)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(inputs) == 0 {
		note("%s has no events", name)
	}
	return inputs, nil
}

func printOutcome(out io.Writer, o *simulate.Outcome) error {
	buffered := bufio.NewWriterSize(out, 64<<10)
	events := show.NewEncoder(buffered)
	for i := range o.Published {
		if err := events.Encode(&o.Published[i]); err != nil {
			return err
		}
	}
	if err := buffered.Flush(); err != nil {
		return err
	}
	for _, d := range o.Dead {
		note("dead letter: %s %s in %s: %s; its payload is %s", d.Table, d.KeyType.Value(d.Key), d.Action, d.Error, d.Payload)
	}
	settled := api.Settled{BlockedCount: o.Status.BlockedCount}
	for _, b := range o.Status.Blocked {
		settled.Blocked = append(settled.Blocked, api.BlockedGrain{Table: b.Table, Key: b.Key, Action: b.Action, Error: b.Error, Attempts: b.Attempts})
	}
	if noteBlocked(o.Status.App, settled); settled.BlockedCount > 0 {
		return fmt.Errorf("blocked grains remain: %d; the output lacks what their messages would have caused", settled.BlockedCount)
	}
	return nil
}
