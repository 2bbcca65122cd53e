package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/plural"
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
		note("blocked: %s %s in %s, after %s: %q", b.Table, b.Key, b.Action, plural.Of(b.Attempts, "attempt"), b.Error)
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
