package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/show"
)

// named is how many dead letters wait names.
const named = 10

func waitCommand() *cobra.Command {
	var (
		timeout   time.Duration
		allowDead bool
	)
	cmd := &cobra.Command{
		Use:     "wait APP",
		Short:   "Return once an app has nothing left to do but timers",
		Long:    "Return once an app has nothing left to do but timers. Fail, naming them, if blocked grains or dead letters remain.",
		Example: "  grainmill wait bank --timeout 1m",
		Args:    exactly(1),
		RunE: withApp(func(ctx context.Context, a remoteApp, _ []string) error {
			bounded, cancel := within(ctx, timeout)
			defer cancel()
			stop := showBacklog(ctx, a)
			settled, err := a.client.Settle(bounded, a.Name)
			stop()
			if errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, client.ErrUnavailable) {
				return fmt.Errorf("timed out after %v with %s still at work; see `grainmill status %[2]s`", timeout, a.Name)
			} else if err != nil {
				return err
			}
			if allowDead {
				settled.DeadCount = 0
			}
			return explainRemains(ctx, a, settled)
		}),
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "fail after this long (default: never)")
	cmd.Flags().BoolVar(&allowDead, "allow-dead", false, "succeed even if there are dead letters")
	return cmd
}

func noteBlocked(a *app.App, settled client.Settled) {
	for _, b := range show.RemainsOf(a, settled).Blocked {
		note("blocked: %s %s in %s, after %d attempts: %q", b.Table, b.Key, b.Action, b.Attempts, b.Error)
	}
}

func explainRemains(ctx context.Context, a remoteApp, settled client.Settled) error {
	noteBlocked(a.App, settled)
	var errs []error
	if settled.BlockedCount > 0 {
		errs = append(errs, fmt.Errorf("blocked grains remain: %d; deploy a fix, or use `grainmill dead set-aside`", settled.BlockedCount))
	}
	if settled.DeadCount > 0 {
		left := named
		for letter, err := range a.client.DeadLetters(ctx, a.Name) {
			if left--; err != nil || left < 0 {
				break
			}
			d := show.DeadLetterOf(letter)
			note("dead letter %s: %s %s in %s: %q", d.ID, d.Table, d.Key, d.Action, d.Error)
		}
		errs = append(errs, fmt.Errorf("dead letters remain: %d; see `grainmill dead list %s`", settled.DeadCount, a.Name))
	}
	return errors.Join(errs...)
}

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "status [APP]",
		Short:   "Print the lag, blocked grains and metrics of an app, or of every app",
		Example: "  grainmill status bank",
		Args:    between(0, 1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) (err error) {
			apps := make([]client.App, 1)
			if len(args) > 0 {
				apps[0], err = c.App(ctx, args[0])
			} else {
				apps, err = c.Apps(ctx)
			}
			for i := 0; i < len(apps) && err == nil; i++ {
				err = printStatus(ctx, c, apps[i])
			}
			return err
		}),
	}
}

func printStatus(ctx context.Context, c *client.Client, a client.App) error {
	model, err := api.Model(a)
	if err != nil {
		return err
	}
	status, err := c.Status(ctx, a.Name)
	if err != nil {
		return err
	}
	return output.Encode(show.StatusOf(model, status))
}

func deadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dead",
		Short: "List, retry or drop dead letters",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("use dead list, dead retry, dead drop or dead set-aside")
		},
	}
	cmd.AddCommand(
		&cobra.Command{
			Use:     "list APP",
			Short:   "Print an app's dead letters",
			Example: "  grainmill dead list bank",
			Args:    exactly(1),
			RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
				return printAll(c.DeadLetters(ctx, args[0]), 0, show.DeadLetterOf)
			}),
		},
		deadChangeCommand("retry", "Put dead letters back in their grains' mailboxes: those named, or all", (*client.Client).RetryDead),
		deadChangeCommand("drop", "Delete dead letters: those named, or all", (*client.Client).DropDead),
		&cobra.Command{
			Use:     "set-aside APP TABLE KEY",
			Short:   "Move a blocked grain's first message to the dead letters",
			Example: "  grainmill dead set-aside bank accounts ann",
			Args:    exactly(3),
			RunE: withGrain(func(ctx context.Context, t remoteTable, key string, _ []string) error {
				return t.SetAside(ctx, key)
			}),
		},
	)
	return cmd
}

func deadChangeCommand(verb, short string, change func(*client.Client, context.Context, string, client.DeadSelection) (int, error)) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " APP [ID...]",
		Short:   short,
		Example: "  grainmill dead " + verb + " bank",
		Args:    between(1, math.MaxInt32),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			count, err := change(c, ctx, args[0], client.DeadSelection{IDs: args[1:], All: len(args) == 1})
			if err != nil {
				return err
			}
			return output.Encode(show.Count{Count: count})
		}),
	}
}
