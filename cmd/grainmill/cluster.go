package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
)

func clusterCommand() *cobra.Command {
	return parentOf("cluster", "Show and change the nodes of a cluster", localCommand(), &cobra.Command{
		Use:     "status",
		Short:   "Print the nodes, and which of them hold and lead each shard",
		Example: "  grainmill cluster status",
		Args:    exactly(0),
		RunE: withClient(func(ctx context.Context, c *client.Client, _ []string) error {
			cluster, err := c.Cluster(ctx)
			if err != nil {
				return err
			}
			return output.Encode(cluster)
		}),
	}, &cobra.Command{
		Use:     "remove NODE",
		Short:   "Move the shards of a live or dead node to the others, and take it out",
		Long:    "Move the shards of a live or dead node to the others, and take it out. NODE is its id, or any of its addresses.",
		Example: "  grainmill cluster remove 127.0.0.1:5258 --token-file node1/admin.token",
		Args:    exactly(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			return c.RemoveNode(ctx, args[0])
		}),
	})
}
