package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/ingest"
	"github.com/grainmill/grainmill/internal/limit"
)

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

// parentOf makes a command that only has subcommands, and fails without one of them.
func parentOf(name, short string, commands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
		return fmt.Errorf("%s needs one of: %s", name, strings.Join(api.Each(cmd.Commands(), (*cobra.Command).Name), ", "))
	}}
	cmd.AddCommand(commands...)
	return cmd
}

// lifetime is a flag that takes a duration as app.yaml writes it.
type lifetime time.Duration

func (l *lifetime) Type() string { return "duration" }

func (l *lifetime) String() string {
	if *l == 0 {
		return ""
	}
	return fmt.Sprintf("%dd", time.Duration(*l)/day)
}

func (l *lifetime) Set(text string) error {
	if *l = lifetime(appfile.ParseDuration(text)); *l == 0 {
		return errors.New("write a time with its unit, such as 12h or 90d")
	}
	return nil
}

const day = 24 * time.Hour

// valueArgument reads the JSON in an optional last argument, or in standard input if that is "-".
func valueArgument(args []string) (client.Value, error) {
	switch {
	case len(args) == 0:
		return client.Value{}, nil
	case args[0] != "-":
		return ingest.Value(args[0])
	}
	text, err := io.ReadAll(io.LimitReader(os.Stdin, limit.Batch+1))
	if err != nil {
		return client.Value{}, err
	} else if len(text) > limit.Batch {
		return client.Value{}, fmt.Errorf("the value is over the limit of %d bytes", limit.Value)
	}
	return ingest.Value(string(text))
}

// openInput opens the file that an argument names, or standard input for "-", and says what to call it.
func openInput(arg string) (_ *os.File, name string, _ error) {
	if arg == "-" {
		return os.Stdin, "standard input", nil
	}
	file, err := os.Open(arg)
	return file, arg, err
}
