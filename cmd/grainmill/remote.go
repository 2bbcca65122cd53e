package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/app"
)

// firstContact is how long a command looks for a server. Once it has found one, --retry-for applies.
const firstContact = 3 * time.Second

var remoteFlags struct {
	server, tokenFile string
	retryFor          time.Duration
}

func addRemoteFlags(root *cobra.Command) {
	addTLSFlags(root)
	flags := root.PersistentFlags()
	flags.StringVar(&remoteFlags.server, "server", "", "the server's `ADDR[,ADDR...]` (default $GRAINMILL_SERVER, or "+client.DefaultAddr+")")
	flags.StringVar(&remoteFlags.tokenFile, "token-file", "", "a `FILE` that holds the token (default: the token in $GRAINMILL_TOKEN)")
	flags.DurationVar(&remoteFlags.retryFor, "retry-for", time.Minute, "how long to retry if the server goes away")
}

type runFunc = func(cmd *cobra.Command, args []string) error

// withClient makes a command that talks to a server.
func withClient(run func(ctx context.Context, c *client.Client, args []string) error) runFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		c, err := connect(ctx)
		if err == nil {
			defer c.Close(ctx)
			err = run(ctx, c, args)
		}
		if errors.Is(err, api.ErrUnauthenticated) {
			return fmt.Errorf("%w\ngive a token with --token-file FILE, such as DATA/admin.token, or in GRAINMILL_TOKEN", err)
		}
		return err
	}
}

func connect(ctx context.Context) (*client.Client, error) {
	options, err := credentials()
	if err != nil {
		return nil, err
	}
	options = append(options, client.WithRetryFor(remoteFlags.retryFor))
	addrs := cmp.Or(remoteFlags.server, os.Getenv("GRAINMILL_SERVER"), client.DefaultAddr)
	c, err := client.Dial(addrs, options...)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, firstContact)
	defer cancel()
	if err = c.Ping(ctx); err == nil {
		return c, nil
	}
	_ = c.Close(ctx) // it has nothing to flush
	if cause, ok := errors.AsType[*client.Error](err); ok && errors.Is(err, client.ErrUnavailable) {
		return nil, fmt.Errorf("no server answers at %s: %w\nstart one with `grainmill run APP`, or give its --listen address with --server, and --tls-ca if it has TLS", addrs, cause)
	} else if errors.Is(err, context.DeadlineExceeded) {
		return client.Dial(addrs, options...) // something listens there, and may still be starting
	}
	return nil, err
}

// remoteApp is the app that a command's first argument names.
type remoteApp struct {
	*app.App
	client *client.Client
}

func withApp(run func(ctx context.Context, a remoteApp, args []string) error) runFunc {
	return withClient(func(ctx context.Context, c *client.Client, args []string) error {
		description, err := c.App(ctx, args[0])
		if err != nil {
			return err
		}
		model, err := api.Model(description)
		if err != nil {
			return err
		}
		return run(ctx, remoteApp{model, c}, args[1:])
	})
}

// remoteTable is the table that a command's first two arguments name.
type remoteTable struct {
	*client.Table
	model *app.Table
}

func withTable(run func(ctx context.Context, t remoteTable, args []string) error) runFunc {
	return withApp(func(ctx context.Context, a remoteApp, args []string) error {
		table, err := a.Table(args[0])
		if err != nil {
			return err
		}
		return run(ctx, remoteTable{a.client.Table(a.Name, table.Name), table}, args[1:])
	})
}

// withGrain makes a command whose first three arguments name a grain.
func withGrain(run func(ctx context.Context, t remoteTable, key string, args []string) error) runFunc {
	return withTable(func(ctx context.Context, t remoteTable, args []string) error {
		key, err := t.model.KeyType.Parse(args[0])
		if err != nil {
			return err
		}
		return run(ctx, t, key, args[1:])
	})
}

// within bounds ctx by a --timeout, where 0 is none.
func within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout == 0 {
		return context.WithCancel(ctx)
	}
	return context.WithTimeout(ctx, timeout)
}

// unlessInterrupted makes Ctrl-C the normal end of a command that never ends by itself.
func unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}
