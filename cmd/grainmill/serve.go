package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/heap"
	"github.com/grainmill/grainmill/server"
)

func serveCommand() *cobra.Command {
	var config server.Config
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Start a server with the apps that it already holds",
		Example: "  grainmill serve --data /var/lib/grainmill --log-format json",
		Args:    exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return serve(cmd.Context(), config, func(context.Context, *server.Server) {})
		},
	}
	addServerFlags(cmd, &config)
	addTetherFlag(cmd)
	return cmd
}

func runCommand() *cobra.Command {
	var (
		config server.Config
		drop   []string
		watch  bool
	)
	cmd := &cobra.Command{
		Use:     "run APP",
		Short:   "Start a server, and deploy an app on it",
		Long:    "Start a server, and deploy an app on it. APP is an app.yaml, or a directory that holds one.",
		Example: "  grainmill run app.yaml --watch",
		Args:    exactly(1),
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		var inputs *build.Inputs
		deploy := func(s *server.Server) error {
			if watch {
				inputs = build.InputsOf(ctx, args[0])
			}
			deployed, err := s.Deploy(ctx, args[0], drop...)
			switch {
			case err == nil:
				drop = nil // a later save must not remove data unasked
				note("deployed %s version %d", deployed.Name, deployed.Version)
			case watch && ctx.Err() == nil:
				note("not deployed: %v", err)
				return nil
			}
			return err
		}
		config.Prepare = deploy
		return unlessInterrupted(ctx, serve(ctx, config, func(ctx context.Context, s *server.Server) {
			for watch && inputs.Changed(ctx) && deploy(s) == nil {
			}
		}))
	}
	addServerFlags(cmd, &config)
	addDropFlag(cmd, &drop)
	cmd.Flags().BoolVar(&watch, "watch", false, "deploy again whenever the app's source changes")
	return cmd
}

func addServerFlags(cmd *cobra.Command, config *server.Config) {
	flags := cmd.Flags()
	flags.StringVar(&config.Data, "data", server.DefaultData, "the data `DIR`")
	flags.StringVar(&config.Listen, "listen", server.DefaultListen, "the gRPC `ADDR`; port 0 picks a free one")
	flags.StringVar(&config.HTTP, "http", server.DefaultHTTP, "the HTTP `ADDR`; port 0 picks a free one")
	flags.BoolVar(&config.RequireAuth, "require-auth", false, "ask for a token or client certificate on every call, even on loopback")
	flags.StringVar(&config.Peer, "peer", "", "the `ADDR` for the other nodes of a cluster, such as 127.0.0.1:5058")
	flags.StringVar(&config.Advertise, "advertise", "", "the `HOST` at which others reach this node, or the HOST:PORT of its peer port")
	flags.StringVar(&config.Join, "join", "", "join the cluster of the member whose --listen is `ADDR[,ADDR...]`, with its admin token")
	flags.IntVar(&config.Shards, "shards", 0, "how many shards a new data directory has, for good (default 8 with --peer, and else 1)")
	addServerSecurityFlags(cmd)
	addLogFlags(cmd)
}

// serve runs a server, and meanwhile, until ctx ends or the server fails.
func serve(ctx context.Context, config server.Config, meanwhile func(context.Context, *server.Server)) (err error) {
	heap.Tune()
	if config.Logger, err = newLogger(); err != nil {
		return err
	}
	if err := secure(&config); err != nil {
		return err
	}
	s, err := server.Start(config)
	if err != nil {
		return err
	}
	if s.PeerAddr() == "" {
		note("listening grpc=%s http=%s", s.Addr(), s.HTTPAddr())
	} else {
		note("listening grpc=%s http=%s peer=%s", s.Addr(), s.HTTPAddr(), s.PeerAddr())
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		<-s.Done()
		cancel()
	}()
	meanwhile(ctx, s)
	<-ctx.Done()
	return s.Close()
}
