package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/plural"
)

func deployCommand() *cobra.Command {
	var drop []string
	cmd := &cobra.Command{
		Use:     "deploy APP",
		Short:   "Build an app, upload it, and switch a running server to it",
		Long:    "Build an app, upload it, and switch a running server to it. If the new version is refused, the old one keeps running.",
		Example: "  grainmill deploy app.yaml --token-file grainmill-data/admin.token",
		Args:    exactly(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			bundle, err := build.Load(ctx, args[0])
			if err != nil {
				return err
			}
			defer bundle.Close()
			deployed, err := upload(ctx, c, bundle, drop)
			if err != nil {
				return err
			}
			return output.Encode(deployed)
		}),
	}
	addDropFlag(cmd, &drop)
	return cmd
}

func upload(ctx context.Context, c *client.Client, bundle *build.Bundle, drop []string) (client.App, error) {
	return c.Deploy(ctx, client.Deployment{Name: bundle.File, Source: bundle.Source, Binaries: bundle.Binaries, Descriptors: bundle.App.Descriptors, Drop: drop})
}

func addDropFlag(cmd *cobra.Command, drop *[]string) {
	cmd.Flags().StringSliceVar(drop, "drop", nil, "delete the data of the table, topic, subscription or action `NAME`, which this version lacks, or the windows of a query that it changes")
}

func checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check APP",
		Short:   "Validate an app and build its plugins, with no server",
		Example: "  grainmill check app.yaml",
		Args:    exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			bundle, err := build.Load(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			bundle.Close()
			note("%s: app %s is valid", bundle.File, bundle.App.Name)
			return nil
		},
	}
}

func removeCommand() *cobra.Command {
	var yes bool
	cmd := &cobra.Command{
		Use:     "remove APP --yes",
		Short:   "Delete an app from the server, with all of its data",
		Example: "  grainmill remove bank --yes --token-file grainmill-data/admin.token",
		Args:    exactly(1),
		RunE: withApp(func(ctx context.Context, a remoteApp, _ []string) error {
			if !yes {
				return fmt.Errorf("this deletes app %s with its %s and %s for good; add --yes to do it",
					a.Name, plural.Of(len(a.Topics), "topic"), plural.Of(len(a.Tables), "table"))
			}
			return a.client.Remove(ctx, a.Name)
		}),
	}
	cmd.Flags().BoolVar(&yes, "yes", false, "confirm that the data is to be deleted")
	return cmd
}
