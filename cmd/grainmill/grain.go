package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/show"
)

func getCommand() *cobra.Command {
	var (
		mapName, listName string
		keys              rangeFlags
	)
	cmd := &cobra.Command{
		Use:     "get APP TABLE KEY",
		Short:   "Print a grain's value, or one of its maps or lists",
		Example: "  grainmill get wordcount words_table a --map counts --prefix an",
		Args:    exactly(3),
	}
	cmd.RunE = withGrain(func(ctx context.Context, t remoteTable, key string, _ []string) error {
		mapKey := optional(cmd, "map-key")
		if mapName == "" && (mapKey != nil || keys.Range != client.Range{}) {
			return errors.New("--map-key, --prefix, --from and --to need --map")
		}
		v, err := t.Get(ctx, key)
		switch {
		case err != nil:
			return err
		case listName != "":
			return printAll(t.ListRange(ctx, key, listName, 0), keys.limit, func(i client.Item) client.Item { return i })
		case mapKey != nil:
			if v, err = t.MapGet(ctx, key, mapName, *mapKey); err != nil {
				return err
			} else if !v.Exists() {
				return fmt.Errorf("map %s has no entry %q", mapName, *mapKey)
			}
		case mapName != "":
			keys.PageSize = keys.limit
			return printAll(t.MapRange(ctx, key, mapName, keys.Range), keys.limit, entryShape(app.KeyString))
		}
		return output.Encode(v)
	})
	cmd.Flags().StringVar(&mapName, "map", "", "print the entries of the map `NAME`")
	cmd.Flags().String("map-key", "", "with --map: print only the value of this `KEY`")
	cmd.Flags().StringVar(&listName, "list", "", "print the items of the list `NAME`")
	cmd.MarkFlagsMutuallyExclusive("map", "list")
	keys.add(cmd)
	return cmd
}

func scanCommand() *cobra.Command {
	var keys rangeFlags
	cmd := &cobra.Command{
		Use:     "scan APP TABLE",
		Short:   "Print a table's grains in key order",
		Example: "  grainmill scan bank accounts --prefix a --limit 10",
		Args:    exactly(2),
		RunE: withTable(func(ctx context.Context, t remoteTable, _ []string) (err error) {
			for _, key := range []*string{&keys.Prefix, &keys.From, &keys.To} {
				if *key != "" {
					if *key, err = t.model.KeyType.Parse(*key); err != nil {
						return err
					}
				}
			}
			keys.PageSize = keys.limit
			return printAll(t.Scan(ctx, keys.Range), keys.limit, entryShape(t.model.KeyType))
		}),
	}
	keys.add(cmd)
	return cmd
}

func entryShape(keys app.KeyType) func(client.Entry) show.Entry {
	return func(e client.Entry) show.Entry { return show.EntryOf(keys, e) }
}

type rangeFlags struct {
	client.Range
	limit int
}

func (r *rangeFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&r.Prefix, "prefix", "", "only keys that begin with `TEXT`")
	flags.StringVar(&r.From, "from", "", "begin at `KEY`")
	flags.StringVar(&r.To, "to", "", "end before `KEY`")
	flags.IntVar(&r.limit, "limit", 0, "print at most `N` lines")
}

func watchCommand() *cobra.Command {
	var changesOnly bool
	cmd := &cobra.Command{
		Use:     "watch APP TABLE [KEY]",
		Short:   "Print a table or a grain, and then its committed changes as they happen",
		Example: "  grainmill watch bank accounts ann",
		Args:    between(2, 3),
		RunE: withTable(func(ctx context.Context, t remoteTable, args []string) error {
			changes := t.Watch(ctx)
			if len(args) > 0 {
				key, err := t.model.KeyType.Parse(args[0])
				if err != nil {
					return err
				}
				changes = t.WatchGrain(ctx, key)
			}
			for change, err := range changes {
				if err == nil && (!changesOnly || !change.Initial) {
					err = errors.Join(output.Encode(show.ChangeOf(t.model.KeyType, change)), stdout.Flush())
				}
				if err != nil {
					return unlessInterrupted(ctx, err)
				}
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&changesOnly, "changes-only", false, "leave out the state at the start")
	return cmd
}
