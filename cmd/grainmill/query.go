package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/show"
)

func findCommand() *cobra.Command {
	var search client.Search
	cmd := &cobra.Command{
		Use:     "find APP QUERY [KEY]",
		Short:   "Print the events that a query's window holds",
		Long:    "Print the events that a query's window holds, in the partition KEY or in all of them.",
		Example: "  grainmill find plant perMinute soap --filter 'amount > 100'",
		Args:    between(2, 3),
		RunE: withApp(func(ctx context.Context, a remoteApp, args []string) error {
			keys, err := a.QueryKeys(args[0])
			if err == nil && len(args) > 1 {
				search.Key = new(string)
				*search.Key, err = keys.Parse(args[1])
			}
			if err != nil {
				return err
			}
			return printAll(a.client.Find(ctx, a.Name, args[0], search), 0, func(e client.Found) show.Found { return show.FoundOf(keys, e) })
		}),
	}
	cmd.Flags().StringVar(&search.Filter, "filter", "", "only events that meet this SiddhiQL `CONDITION`")
	cmd.Flags().IntVar(&search.Limit, "limit", 0, "print at most `N` lines")
	return cmd
}

func importCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "import FILE.siddhi",
		Short:   "Print the app.yaml that equals a Siddhi app",
		Example: "  grainmill import plant.siddhi > app.yaml",
		Args:    exactly(1),
		RunE: func(_ *cobra.Command, args []string) error {
			text, err := appfile.Import(args[0])
			if err == nil {
				_, err = stdout.Write(text)
			}
			return err
		},
	}
}
