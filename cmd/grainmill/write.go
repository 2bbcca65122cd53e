package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
)

func putCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "put APP TABLE KEY JSON",
		Short:   "Set a grain's value, or an entry of one of its maps",
		Long:    "Set a grain's value, or an entry of one of its maps. For JSON, - reads standard input.",
		Example: `  grainmill put shop products tea '{"price":3}'`,
		Args:    exactly(4),
	}
	cmd.RunE = withGrain(func(ctx context.Context, t remoteTable, key string, args []string) error {
		v, err := valueArgument(args)
		switch name := optional(cmd, "map"); {
		case err != nil:
			return err
		case !v.Exists():
			return errors.New("the value is empty or null; to remove one, use delete")
		case name != nil:
			return t.Write(ctx, client.MapPut(key, *name, *optional(cmd, "map-key"), v))
		}
		return t.Put(ctx, key, v)
	})
	addEntryFlags(cmd)
	return cmd
}

func deleteCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "delete APP TABLE KEY",
		Short:   "Delete a grain with its maps, lists and timers, or an entry of one of its maps",
		Example: "  grainmill delete shop products tea",
		Args:    exactly(3),
	}
	cmd.RunE = withGrain(func(ctx context.Context, t remoteTable, key string, _ []string) error {
		if name := optional(cmd, "map"); name != nil {
			return t.Write(ctx, client.MapDelete(key, *name, *optional(cmd, "map-key")))
		}
		return t.Delete(ctx, key)
	})
	addEntryFlags(cmd)
	return cmd
}

func addEntryFlags(cmd *cobra.Command) {
	cmd.Flags().String("map", "", "the `NAME` of the map")
	cmd.Flags().String("map-key", "", "the `KEY` of the entry")
	cmd.MarkFlagsRequiredTogether("map", "map-key")
}
