// Package testbed gives tests what users have: the real grainmill binary, plugins built from source, and
// servers as processes of their own.
package testbed

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const module = "github.com/grainmill/grainmill"

// Patience bounds every wait. It is long, because it only matters when a test is about to fail.
const Patience = 2 * time.Minute

var builds struct {
	sync.Mutex
	dir   string
	paths map[string]string
}

// Main runs a package's tests, and deletes what they built. Call it from TestMain.
func Main(m *testing.M) {
	// The go command removes the test binary's directory even after a panic or a time-out.
	self, err := os.Executable()
	if err != nil {
		panic(err)
	}
	dir, err := os.MkdirTemp(filepath.Dir(self), "grainmill-testbed-")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	builds.dir, builds.paths = dir, map[string]string{}
	m.Run()
}

// Build returns the binary of a main package, such as "./testdata/plugin". Each is built once.
func Build(t testing.TB, pkg string) string {
	t.Helper()
	builds.Lock()
	defer builds.Unlock()
	if builds.dir == "" {
		t.Fatal("call testbed.Main from TestMain")
	}
	if path, ok := builds.paths[pkg]; ok {
		return path
	}
	path := filepath.Join(builds.dir, fmt.Sprint(len(builds.paths)), filepath.Base(pkg))
	if out, err := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, pkg).CombinedOutput(); err != nil {
		t.Fatalf("build %s: %v\n%s", pkg, err, out)
	}
	builds.paths[pkg] = path
	return path
}

// Binary returns the grainmill binary.
func Binary(t testing.TB) string {
	t.Helper()
	return Build(t, module+"/cmd/grainmill")
}

// WriteFile writes a file in a new temporary directory, and returns its path.
func WriteFile(t testing.TB, name, content string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	Check(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// Context returns a context that ends with the test, or after Patience.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Eventually waits until holds returns true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// Command returns a grainmill command that is killed when the test ends, and sees none of the GRAINMILL_
// variables of whoever runs the tests.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary := Binary(t)
	cmd := exec.CommandContext(t.Context(), binary, args...)
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "GRAINMILL_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.WaitDelay = time.Second // a plugin may hold the pipes for a moment after its server
	return cmd
}

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Run runs a command to its end, with stdin as its input.
func Run(t testing.TB, cmd *exec.Cmd, stdin string) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	Check(t, cmd.Start())
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	if err := cmd.Wait(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("%s: %v", cmd, err)
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}
