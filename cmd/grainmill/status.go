package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/show"
)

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
