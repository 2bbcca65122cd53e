package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/show"
)

func invokeCommand() *cobra.Command {
	var (
		id          string
		headerPairs []string
		timeout     time.Duration
	)
	cmd := &cobra.Command{
		Use:     "invoke APP TABLE KEY ACTION [JSON]",
		Short:   "Run an action on a grain, and print its reply",
		Long:    "Run an action on a grain, and print its reply. JSON is the payload; - reads it from standard input.",
		Example: `  grainmill invoke bank accounts ann transfer '{"to":"bob","amount":5}'`,
		Args:    between(4, 5),
		RunE: withGrain(func(ctx context.Context, t remoteTable, key string, args []string) error {
			payload, err := valueArgument(args[1:])
			if err != nil {
				return err
			}
			headers, err := ingest.Headers(headerPairs)
			if err != nil {
				return err
			}
			ctx, cancel := within(ctx, timeout)
			defer cancel()
			reply, err := t.Invoke(ctx, key, args[0], payload, client.WithID(id), client.WithHeaders(headers))
			switch {
			case errors.Is(err, client.ErrRejected):
				return fmt.Errorf("rejected: %w", err)
			case err != nil && ctx.Err() != nil:
				return fmt.Errorf("no reply, though the call may still take effect: %w", err)
			case err != nil:
				return err
			}
			return output.Encode(reply)
		}),
	}
	cmd.Flags().StringVar(&id, "id", "", "an idempotency `KEY`: for 24 hours, a call with the same one gets the same reply")
	cmd.Flags().StringArrayVar(&headerPairs, "header", nil, "a header, as `NAME=VALUE`")
	cmd.Flags().DurationVar(&timeout, "timeout", 0, "how long to wait for the reply (default: for ever)")
	return cmd
}

// valueArgument reads the JSON in an optional last argument, or in standard input if that is "-".
func valueArgument(args []string) (client.Value, error) {
	switch {
	case len(args) == 0:
		return client.Value{}, nil
	case args[0] != "-":
		return ingest.Value(args[0])
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, limit.Batch+1))
	if err != nil {
		return client.Value{}, err
	} else if len(text) > limit.Batch {
		return client.Value{}, fmt.Errorf("the value is over the limit of %d bytes", limit.Value)
	}
	return ingest.Value(string(text))
}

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
					if *key, err = t.keys.Parse(*key); err != nil {
						return err
					}
				}
			}
			keys.PageSize = keys.limit
			return printAll(t.Scan(ctx, keys.Range), keys.limit, entryShape(t.keys))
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
