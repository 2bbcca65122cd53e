// Grainmill runs a server, and is the command-line client of one.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/grainmill/grainmill/internal/show"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	err := rootCommand().ExecuteContext(ctx)
	if flushErr := stdout.Flush(); err == nil {
		err = flushErr
	}
	if err != nil {
		noteFailure(err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "grainmill",
		Short: "Durable topics, tables and exactly-once handlers in one server",
		Long: "Durable topics, tables and exactly-once handlers in one server.\n\n" +
			"Data goes to standard output as JSON, one item a line. Progress and errors go to standard error.",
		Example:       "  grainmill init hello\n  grainmill run hello",
		Version:       thisVersion().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	addRemoteFlags(root)
	root.SetFlagErrorFunc(flagError)
	for _, group := range []struct {
		title    string
		commands []*cobra.Command
	}{
		{"Servers and apps:", []*cobra.Command{runCommand(), serveCommand(), deployCommand(), checkCommand(), removeCommand()}},
		{"Development:", []*cobra.Command{initCommand(), sdkCommand(), simulateCommand()}},
		{"Topics:", []*cobra.Command{appendCommand(), readCommand()}},
		{"Grains:", []*cobra.Command{invokeCommand(), getCommand(), scanCommand(), watchCommand(), putCommand(), deleteCommand(), loadCommand()}},
		{"Queries:", []*cobra.Command{findCommand(), importCommand()}},
		{"Clusters and backups:", []*cobra.Command{clusterCommand(), backupCommand(), restoreCommand(), recoverCommand()}},
		{"Security:", []*cobra.Command{tokenCommand(), certCommand()}},
		{"Progress and failures:", []*cobra.Command{waitCommand(), statusCommand(), deadCommand()}},
	} {
		root.AddGroup(&cobra.Group{ID: group.title, Title: group.title})
		for _, cmd := range group.commands {
			cmd.GroupID = group.title
			for _, sub := range cmd.Commands() { // a group shows the examples of its commands
				cmd.Example = strings.TrimPrefix(cmd.Example+"\n"+sub.Example, "\n")
			}
			root.AddCommand(cmd)
		}
	}
	root.AddCommand(versionCommand())
	addCompletion(root)
	return root
}

// between accepts from least to most arguments.
func between(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		return usageError(cmd, cobra.RangeArgs(least, most)(cmd, args))
	}
}

func exactly(n int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error { return usageError(cmd, cobra.ExactArgs(n)(cmd, args)) }
}

// flagError tells how to pass a negative number, which reads as a flag.
func flagError(cmd *cobra.Command, err error) error {
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok {
		if word := unknown.GetSpecifiedShortnames(); word != "" && '0' <= word[0] && word[0] <= '9' {
			err = fmt.Errorf("-%s is not a flag; to give it as an argument, put -- before it", word)
		}
	}
	return usageError(cmd, err)
}

func usageError(cmd *cobra.Command, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w\nusage: %s", err, cmd.UseLine())
}

// optional returns a flag's value if it was given, even if it is empty.
func optional(cmd *cobra.Command, name string) *string {
	if flag := cmd.Flag(name); flag.Changed {
		return new(flag.Value.String())
	}
	return nil
}

var (
	stdout = bufio.NewWriterSize(os.Stdout, 64<<10)
	output = show.NewEncoder(stdout)
)

// printAll prints each item in its shape: the first limit of them, unless that is 0.
func printAll[Item, Shape any](items iter.Seq2[Item, error], limit int, shape func(Item) Shape) error {
	for item, err := range items {
		if err == nil {
			err = output.Encode(shape(item))
		}
		if limit--; err != nil || limit == 0 {
			return err
		}
	}
	return nil
}
