package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/ingest"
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
