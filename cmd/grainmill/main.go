// Grainmill runs a server, and is the command-line client of one.
package main

import (
	"context"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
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
