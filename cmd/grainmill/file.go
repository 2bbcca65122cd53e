package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/show"
)

func appendCommand() *cobra.Command {
	var (
		file        fileFlags
		keying      records.Keying
		headerPairs []string
	)
	cmd := &cobra.Command{
		Use:   "append APP TOPIC [FILE]",
		Short: "Append JSON Lines, a JSON array or CSV to a topic",
		Long: "Append JSON Lines, a JSON array or CSV to a topic, from FILE or standard input. Each record is a payload.\n" +
			"At a bad record it stops, with every record before that one stored, and none after.",
		Example: `  echo '{"from":"ann","to":"bob","amount":5}' | grainmill append bank payments`,
		Args:    between(2, 3),
	}
	cmd.RunE = withApp(func(ctx context.Context, a remoteApp, args []string) error {
		headers, err := ingest.Headers(headerPairs)
		if err != nil {
			return err
		}
		keying.Key = optional(cmd, "key")
		topic := a.client.Topic(a.Name, args[0])
		var total client.Appended
		var events []client.Event
		err = file.pump(ctx, args[1:], func(in io.Reader, format records.Format) (ingest.Source, error) {
			return ingest.Events(in, format, a.App, args[0], keying)
		}, func(ctx context.Context, items []ingest.Item) error {
			events = events[:0]
			for _, item := range items {
				events = append(events, client.Event{Key: item.Key, Payload: item.Value, Headers: headers, ID: item.ID})
			}
			appended, err := topic.AppendBatch(ctx, "", events)
			total.Accepted, total.Repeated = total.Accepted+appended.Accepted, total.Repeated+appended.Repeated
			return err
		})
		if err != nil {
			return err
		}
		return output.Encode(total)
	})
	file.add(cmd)
	flags := cmd.Flags()
	flags.String("key", "", "give every event this `KEY`")
	flags.StringVar(&keying.KeyField, "key-field", "", "the `FIELD` that holds the key (default: the topic's key_name)")
	flags.StringVar(&keying.IDField, "id-field", "", "the `FIELD` that holds an idempotency key")
	flags.StringArrayVar(&headerPairs, "header", nil, "give every event a header, as `NAME=VALUE`")
	return cmd
}

func loadCommand() *cobra.Command {
	var (
		file    fileFlags
		loading ingest.Loading
	)
	cmd := &cobra.Command{
		Use:   "load APP TABLE [FILE]",
		Short: "Write grains from JSON Lines, a JSON array or CSV",
		Long: "Write grains from JSON Lines, a JSON array or CSV, from FILE or standard input. Each record is a grain's value,\n" +
			`except that {"key","value"}, as scan prints it, gives the key and the value.`,
		Example: "  grainmill load shop products products.csv --key-field sku",
		Args:    between(2, 3),
	}
	cmd.RunE = withTable(func(ctx context.Context, t remoteTable, args []string) error {
		loading.Key = optional(cmd, "key")
		var total show.Count
		err := file.pump(ctx, args, func(in io.Reader, format records.Format) (ingest.Source, error) {
			return ingest.Writes(in, format, t.model, loading)
		}, func(ctx context.Context, items []ingest.Item) error {
			writes := make([]client.Write, len(items))
			for i, item := range items {
				if loading.Map == "" {
					writes[i] = client.Put(item.Key, item.Value)
				} else {
					writes[i] = client.MapPut(item.Key, loading.Map, item.MapKey, item.Value)
				}
			}
			total.Count += len(items)
			return t.Write(ctx, writes...)
		})
		if err != nil {
			return err
		}
		return output.Encode(total)
	})
	file.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&loading.KeyField, "key-field", "", "the `FIELD` that holds the grain's key (default \"key\")")
	flags.StringVar(&loading.ValueField, "value-field", "", "the `FIELD` that holds the value (default: the whole record)")
	flags.StringVar(&loading.Map, "map", "", "write entries of the map `NAME`")
	flags.StringVar(&loading.MapKeyField, "map-key-field", "", "the `FIELD` that holds an entry's key (default \"key\", with --key)")
	flags.String("key", "", "with --map: put every entry in the grain with this `KEY`")
	return cmd
}

// fileFlags say how to read a file of records.
type fileFlags struct {
	format string
	skip   uint
}

func (f *fileFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.format, "format", "", "jsonl, json or csv (default: by the file's extension, or else its first line)")
	cmd.Flags().UintVar(&f.skip, "skip", 0, "pass over the first `N` records, to resume")
}

// pump stores the records of the file that args names, or of standard input.
func (f *fileFlags) pump(ctx context.Context, args []string, open func(io.Reader, records.Format) (ingest.Source, error), store ingest.Store) error {
	format, err := records.ParseFormat(f.format)
	if err != nil {
		return err
	}
	in, name, err := openInput(append(args, "-")[0])
	if err != nil {
		return err
	}
	defer in.Close()
	if f.format == "" {
		format = records.FormatOfFile(name)
	}
	var input io.Reader = in
	if !isTerminal(in) { // a bar would overwrite what is being typed
		read, stop := showBytes(ctx, "storing", sizeOf(in))
		defer stop()
		input = io.TeeReader(in, read)
	}
	source, err := open(input, format)
	if err != nil {
		return err
	}
	err = ingest.Pump(ctx, source, int(f.skip), store)
	if stopped, ok := errors.AsType[*ingest.Stopped](err); ok && stopped.Stored > 0 && stopped.Unknown == 0 {
		return fmt.Errorf("%s: %w; to resume, run this again with --skip %d", name, err, stopped.Stored)
	} else if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
