package main

import (
	"context"
	"math"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/show"
)

func deadCommand() *cobra.Command {
	return parentOf("dead", "List, retry or drop dead letters",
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
