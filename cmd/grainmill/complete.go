package main

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
)

// completeWithin keeps a shell from hanging on a server that is away.
const completeWithin = time.Second

// addCompletion completes each command's arguments by their names in its Use.
func addCompletion(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		addCompletion(sub)
	}
	appIsFile := slices.Contains([]string{"run", "deploy", "check", "simulate"}, cmd.Name())
	if !appIsFile && !cmd.HasSubCommands() {
		cmd.ValidArgsFunction = completeArgument
	}
}

func completeArgument(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
	kinds := strings.Fields(cmd.Use)[1:]
	if len(args) >= len(kinds) {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	kind := strings.Trim(kinds[len(args)], "[]")
	switch {
	case strings.HasPrefix(kind, "FILE") || kind == "DIR":
		return nil, cobra.ShellCompDirectiveDefault
	case !slices.Contains([]string{"APP", "TOPIC", "TABLE", "ACTION"}, kind):
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	ctx, cancel := context.WithTimeout(cmd.Context(), completeWithin)
	defer cancel()
	c, err := connect(ctx)
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	defer c.Close(ctx)
	return namesOf(ctx, c, kind, args), cobra.ShellCompDirectiveNoFileComp
}

// namesOf offers nothing if the server does not answer.
func namesOf(ctx context.Context, c *client.Client, kind string, args []string) (names []string) {
	if kind == "APP" {
		apps, _ := c.Apps(ctx)
		return api.Each(apps, func(a client.App) string { return a.Name })
	}
	a, _ := c.App(ctx, args[0])
	if kind == "TOPIC" {
		return api.Each(a.Topics, func(t api.Topic) string { return t.Name })
	}
	for _, table := range a.Tables {
		if kind == "TABLE" {
			names = append(names, table.Name)
		} else if table.Name == args[1] {
			names = table.Actions
		}
	}
	return names
}
