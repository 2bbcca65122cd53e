package testbed

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

// Process is a command that runs beside the test. It is killed when the test ends.
type Process struct {
	t              testing.TB
	cmd            *exec.Cmd
	stdout, stderr Log
	exited         chan struct{}
}

// Spawn starts a command. If the test fails, its standard error is logged.
func Spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd, exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	Check(t, cmd.Start())
	go func() {
		_ = cmd.Wait() // Wait reports the exit code
		close(p.exited)
	}()
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			t.Logf("%s wrote:\n%s", cmd, p.Stderr())
		}
	})
	return p
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// Stdout returns what the process has written to standard output so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has written to standard error so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// AwaitOutput waits until either output holds text. It fails the test if the process ends first.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, "the output "+text, func() bool {
		ended := p.Ended()
		found := strings.Contains(p.Stdout(), text) || strings.Contains(p.Stderr(), text)
		if ended && !found {
			p.t.Fatalf("%s ended without writing %q", p.cmd, text)
		}
		return found
	})
}

// Signal sends a signal, if the process is still there.
func (p *Process) Signal(signal os.Signal) { _ = p.cmd.Process.Signal(signal) }

// Wait waits for the end, and returns the exit code, which is -1 after a fatal signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT) // for its stacks
		p.t.Errorf("%s does not end", p.cmd)
		<-p.exited
	}
	return p.cmd.ProcessState.ExitCode()
}

// Kill ends the process with SIGKILL.
func (p *Process) Kill() {
	p.Signal(os.Kill)
	<-p.exited
}

// Stop ends the process with SIGTERM, and fails the test unless it exits with 0.
func (p *Process) Stop() {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	if code := p.Wait(); code != 0 {
		p.t.Errorf("%s exited with %d on SIGTERM", p.cmd, code)
	}
}
