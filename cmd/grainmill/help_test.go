package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var (
	invocation  = regexp.MustCompile(`(?m)(?:^\s*|[|&] )grainmill ([^|&>\n]*)`)
	exampleWord = regexp.MustCompile(`'[^']*'|\S+`)
)

func TestEveryCommandHasAnExampleThatParses(t *testing.T) {
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		shown := false
		for _, match := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			found, args, err := rootCommand().Find(exampleWord.FindAllString(match[1], -1))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err == nil {
				err = found.ValidateRequiredFlags()
			}
			if err != nil {
				t.Errorf("the example %q: %v", match[0], err)
			}
			shown = shown || strings.HasPrefix(found.CommandPath(), cmd.CommandPath())
		}
		if !shown {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}
