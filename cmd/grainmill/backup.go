package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/backup"
)

func backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "backup FILE",
		Short:   "Write a consistent copy of a live server or cluster",
		Long:    "Write a consistent copy of a live server or cluster. FILE appears, or is replaced, only once the copy is whole. A FILE of - is standard output.",
		Example: "  grainmill backup today.backup --token-file grainmill-data/admin.token",
		Args:    exactly(1),
		RunE: withClient(func(ctx context.Context, c *client.Client, args []string) error {
			if args[0] == "-" && isTerminal(os.Stdout) {
				return errors.New("a backup is not text: send standard output to a file or a pipe")
			}
			progress, stop := showReported(ctx, "backing up", true)
			defer stop()
			if args[0] == "-" {
				_, err := c.Backup(ctx, stdout, progress)
				return err
			}
			info, err := c.BackupFile(ctx, args[0], progress)
			if err != nil {
				return fmt.Errorf("back up to %s: %w", args[0], err)
			}
			return output.Encode(info)
		}),
	}
}

func newDataFlag(cmd *cobra.Command, dir *string) {
	cmd.Flags().StringVar(dir, "data", "", "the `DIR` to make, which must be new or empty")
}

func restoreCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use:     "restore FILE --data DIR",
		Short:   "Make a data directory from a backup",
		Long:    "Verify a backup, and make a lone server's data directory from it. Started with --peer, that seeds a new cluster. A FILE of - is standard input.",
		Example: "  grainmill restore today.backup --data restored\n  grainmill serve --data restored",
		Args:    exactly(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dir == "" {
				return usageError(cmd, errors.New("give --data, the directory to make"))
			}
			file, name, err := openInput(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			progress, stop := showReported(cmd.Context(), "restoring", true)
			defer stop()
			header, result, err := backup.Restore(cmd.Context(), file, dir, progress)
			if err != nil {
				return fmt.Errorf("restore %s: %w", name, err)
			}
			return output.Encode(struct {
				backup.Result
				Time int64 `json:"time"`
			}{result, header.Time})
		},
	}
	newDataFlag(cmd, &dir)
	return cmd
}

func recoverCommand() *cobra.Command {
	var r backup.Recovery
	cmd := &cobra.Command{
		Use:   "recover --from DIR [--from DIR...] --data DIR",
		Short: "Make a data directory from the survivors of a cluster that has lost its majority",
		Long: "Make a lone server's data directory from the stopped survivors of a cluster that has lost its majority for good.\n" +
			"The survivors are only read. What the lost nodes alone had is lost, and the report says what did not fit.",
		Example: "  grainmill recover --from node3 --data recovered\n  grainmill serve --data recovered --peer 10.0.0.3:5058",
		Args:    exactly(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if r.Data == "" || len(r.From) == 0 {
				return usageError(cmd, errors.New("give --from for each survivor, and --data, the directory to make"))
			}
			progress, stop := showReported(cmd.Context(), "recovering shards", false)
			report, err := backup.Recover(cmd.Context(), r, progress)
			if stop(); err != nil {
				return fmt.Errorf("recover: %w", err)
			}
			note("writes that only the lost nodes had are gone: see last_write for each shard. Repairs: %d", len(report.Repairs))
			return output.Encode(report)
		},
	}
	newDataFlag(cmd, &r.Data)
	cmd.Flags().StringArrayVar(&r.From, "from", nil, "a stopped survivor's data `DIR`; give every one")
	cmd.Flags().BoolVar(&r.AllowMissing, "allow-missing-shards", false, "start empty the shards of which no copy survives")
	return cmd
}
