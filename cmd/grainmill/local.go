package main

import (
	"context"
	"errors"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/build"
	"github.com/grainmill/grainmill/internal/trial"
)

// settlePatience bounds the wait for the shards to spread. They never do while a member is missing.
const settlePatience = 30 * time.Second

func localCommand() *cobra.Command {
	config := trial.Config{Log: os.Stderr}
	var drop []string
	cmd := &cobra.Command{
		Use:   "local [APP]",
		Short: "Start a cluster on this machine for trying it out, and deploy an app on it",
		Long: "Start a cluster on this machine for trying it out, and deploy an app on it. Each node is a process on loopback.\n" +
			"Ctrl-C stops them all, and the same command starts them again with their data.",
		Example: "  grainmill cluster local app.yaml",
		Args:    between(0, 1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			ctx := cmd.Context()
			if cmd.Flag("nodes").Changed && config.Nodes == 0 || cmd.Flag("port").Changed && config.Port == 0 {
				return usageError(cmd, errors.New("neither --nodes nor --port can be 0"))
			}
			var bundle *build.Bundle
			if len(args) > 0 {
				if bundle, err = build.Load(ctx, args[0]); err != nil {
					return err
				}
				defer bundle.Close()
			}
			return unlessInterrupted(ctx, runLocal(ctx, config, bundle, drop))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&config.Dir, "data", "./grainmill-cluster", "the `DIR` for the nodes' data directories")
	flags.IntVar(&config.Nodes, "nodes", 0, "how many nodes (default 3, or as many as DIR has)")
	flags.IntVar(&config.Port, "port", 0, "the first node's gRPC `PORT`; HTTP and peers have the next two, and each further node adds 100 (default 5056)")
	flags.IntVar(&config.Shards, "shards", 0, "how many shards a new cluster has, for good (default 8)")
	addDropFlag(cmd, &drop)
	return cmd
}

func runLocal(ctx context.Context, config trial.Config, bundle *build.Bundle, drop []string) error {
	cluster, err := trial.Start(ctx, config)
	if err != nil {
		return err
	}
	defer cluster.Stop()
	if err := prepareLocal(ctx, cluster, bundle, drop); err != nil {
		return err
	}
	members := cluster.Members()
	for _, n := range members {
		err = errors.Join(err, output.Encode(n))
	}
	if err = errors.Join(err, stdout.Flush()); err != nil {
		return err
	}
	first := members[0]
	note(`the cluster is ready, and Ctrl-C stops it. In another terminal, try:
  export GRAINMILL_SERVER=%s
  grainmill cluster status
  grainmill deploy APP --token-file %s
  kill -9 %d    # node %d; a cluster goes on while most of its nodes run`, cluster.Addrs(), shellWord(cluster.TokenFile), first.PID, first.Number)
	for range cluster.Nodes {
		select {
		case <-ctx.Done():
			return nil
		case n := <-cluster.Ended:
			if !n.Removed() {
				note("node %d has ended (%s). To start it again:\n  grainmill %s", n.Number, n.State(), strings.Join(api.Each(n.Args, shellWord), " "))
			}
		}
	}
	return errors.New("every node has ended")
}

// prepareLocal waits for the shards to spread, and deploys the app if there is one.
func prepareLocal(ctx context.Context, cluster *trial.Cluster, bundle *build.Bundle, drop []string) error {
	c, err := client.Dial(cluster.Addrs(), client.WithToken(cluster.Token), client.WithRetryFor(settlePatience))
	if err != nil {
		return err
	}
	defer c.Close(ctx)
	for deadline := time.Now().Add(settlePatience); ; time.Sleep(50 * time.Millisecond) {
		status, err := c.Cluster(ctx)
		if err != nil {
			return err
		}
		if status.Settled() && len(status.Nodes) >= len(cluster.Members()) {
			break
		}
		if time.Now().After(deadline) {
			if slices.ContainsFunc(status.Shards, func(s client.Shard) bool { return s.Leader == "" }) {
				return errors.New("the nodes do not elect leaders, so too many members are missing or the nodes cannot reach each other")
			}
			note("the cluster has not settled; see `grainmill cluster status`")
			break
		}
	}
	if bundle == nil {
		return nil
	}
	deployed, err := upload(ctx, c, bundle, drop)
	if err == nil {
		note("deployed %s version %d", deployed.Name, deployed.Version)
	}
	return err
}

var plainWord = regexp.MustCompile(`^[\w./:,-]+$`)

func shellWord(text string) string {
	if plainWord.MatchString(text) {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// addTetherFlag lets `cluster local` tie a server's life to its own.
func addTetherFlag(cmd *cobra.Command) {
	tethered := cmd.Flags().Bool(trial.TetherFlag, false, "stop when standard input ends")
	cmd.Flag(trial.TetherFlag).Hidden = true
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		if *tethered {
			ctx, cancel := context.WithCancel(cmd.Context())
			cmd.SetContext(ctx)
			go func() {
				defer cancel()
				_, _ = io.Copy(io.Discard, os.Stdin)
			}()
		}
	}
}
