package main

import (
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/grainmill/grainmill/internal/scaffold"
)

func initCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "init DIR",
		Short:   "Make a new app: app.yaml, a plugin, a test and a Go module",
		Example: "  grainmill init hello && cd hello && go test ./... && grainmill run app.yaml",
		Args:    exactly(1),
		RunE: func(_ *cobra.Command, args []string) error {
			name, err := scaffold.Init(args[0])
			if err == nil {
				note("made app %s in %s; there, try `go test ./...` and `grainmill run app.yaml`", name, args[0])
			}
			return err
		},
	}
}

func sdkCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "sdk [DIR]",
		Short: "Give a Go module this version's SDK, in place of any that it has",
		Long: "Give the Go module in DIR, or in this directory, this version's SDK. It replaces " + scaffold.SDKDir + "/, and adds\n" +
			"what the SDK needs to go.mod and go.sum. Run it in each app after upgrading grainmill.",
		Example: "  grainmill sdk hello",
		Args:    between(0, 1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := append(args, ".")[0]
			err := scaffold.InstallSDK(dir)
			if err == nil {
				note("wrote the SDK to %s", filepath.Join(dir, scaffold.SDKDir))
			}
			return err
		},
	}
}
