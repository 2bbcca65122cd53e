package main

import (
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestBackupAndRestoreThroughPipes(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, "run", testbed.DemoApp(t))
	s.Must("", "put", "demo", "plain", "kept", "7")
	if result := s.Run("", "backup", "-"); result.Code == 0 || result.Stdout != "" {
		t.Errorf("without a token, backup exited with %d after %d bytes", result.Code, len(result.Stdout))
	}
	file := s.Run("", "backup", "-", "--token-file", s.TokenFile()).Stdout
	s.Stop()

	s.Data = filepath.Join(t.TempDir(), "restored")
	cmd := testbed.Command(t, "restore", "-", "--data", s.Data)
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	await := onTerminal(t, cmd)
	if _, err := strings.NewReader(file).WriteTo(in); err != nil {
		t.Fatal(err)
	}
	await("restoring")
	await("%")
	in.Close()
	if err := cmd.Wait(); err != nil {
		t.Fatal(err)
	}
	if s.Restart(); s.Must("", "get", "demo", "plain", "kept") != "7" {
		t.Error("the value is gone")
	}
}

func TestBackupShowsProgress(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, "run", testbed.DemoApp(t))
	cmd := s.Command("backup", "-", "--token-file", s.TokenFile())
	out, err := cmd.StdoutPipe() // the plugin's binary is more than a pipe holds
	if err != nil {
		t.Fatal(err)
	}
	onTerminal(t, cmd)("backing up")
	_, err = io.Copy(io.Discard, out)
	if err := errors.Join(err, cmd.Wait()); err != nil {
		t.Fatal(err)
	}
}
