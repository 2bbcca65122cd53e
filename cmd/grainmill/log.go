package main

import (
	"fmt"
	"log/slog"
	"os"

	"github.com/spf13/cobra"
)

var logFlags struct {
	format string
	level  slog.Level
}

// jsonLog takes the command's own notes too, so that a server's standard error holds nothing but JSON.
var jsonLog *slog.Logger

func addLogFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&logFlags.format, "log-format", "text", "the `FORMAT` of the log: text or json")
	cmd.Flags().TextVar(&logFlags.level, "log-level", slog.LevelInfo, "the lowest `LEVEL` that is logged: debug, info, warn or error")
}

func newLogger() (*slog.Logger, error) {
	options := &slog.HandlerOptions{Level: logFlags.level}
	switch logFlags.format {
	case "text":
		return slog.New(slog.NewTextHandler(os.Stderr, options)), nil
	case "json":
		jsonLog = slog.New(slog.NewJSONHandler(os.Stderr, nil))
		return slog.New(slog.NewJSONHandler(os.Stderr, options)), nil
	}
	return nil, fmt.Errorf("--log-format is %q; give text or json", logFlags.format)
}

func note(format string, args ...any) {
	if jsonLog != nil {
		jsonLog.Info(fmt.Sprintf(format, args...))
		return
	}
	fmt.Fprintf(os.Stderr, "grainmill: "+format+"\n", args...)
}

func noteFailure(err error) {
	if jsonLog != nil {
		jsonLog.Error(err.Error())
		return
	}
	note("%v", err)
}
