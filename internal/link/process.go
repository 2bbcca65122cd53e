package link

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/internal/wire"
)

const (
	startLimit = time.Minute // for a plugin to offer its actions, which it does after its init hooks
	exitGrace  = time.Second // from closing the link to SIGKILL
)

// process is one life of a plugin. It exits when its end of the link closes, so it cannot outlive the
// server, however that ends.
type process struct {
	cmd     *exec.Cmd
	conn    *net.UnixConn
	in      *bufio.Reader
	log     *slog.Logger
	actions []uint32
	exited  chan struct{}
	asked   atomic.Bool
}

func (p Plugin) launch(ctx context.Context) (*process, error) {
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, fmt.Errorf("open link: %w", err)
	}
	cmd := exec.Command(p.Path)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), isPrivate), wire.LinkEnv+"="+lowestLevel(p.Logger).String())
	lines := &lineLogger{log: p.Logger.With("app", p.App.Name, "plugin", p.Name)}
	output := cmp.Or[io.Writer](p.Output, lines)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles, cmd.WaitDelay = output, output, []*os.File{theirs}, exitGrace
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the server, which then stops it
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		ours.Close()
		return nil, err
	}
	proc := &process{cmd: cmd, log: p.Logger, conn: ours, in: bufio.NewReaderSize(ours, 16<<10), exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState says how it ended
		lines.flush()
		close(proc.exited)
		_ = ours.CloseRead() // in case a child of the plugin holds the other end
	}()
	defer context.AfterFunc(ctx, proc.kill)()
	if err := proc.greet(p); err != nil {
		return nil, err
	}
	return proc, nil
}

// greet gives the plugin its app, and learns which actions it serves. On an error the process has ended.
func (proc *process) greet(p Plugin) error {
	setup, _ := json.Marshal(p.App) // it is stored as JSON too
	_ = proc.conn.SetDeadline(time.Now().Add(startLimit))
	_ = wire.WriteFrame(proc.conn, append(wire.NewFrame(wire.FrameSetup, 0, len(setup)), setup...))
	frame, err := proc.read()
	if err != nil {
		return fmt.Errorf("it never offered its actions, as handler.Serve in its main function would: %w", proc.finish(err))
	}
	_ = proc.conn.SetDeadline(time.Time{})
	_, _, body := wire.OpenFrame(frame)
	var offer wire.Offer
	switch err = json.Unmarshal([]byte(body.Rest()), &offer); {
	case err != nil || offer.LinkVersion != wire.LinkVersion:
		err = errors.New("it was built with another version of the handler package: run this server's `grainmill sdk` in its module, and deploy again")
	case offer.Error != "":
		err = errors.New(offer.Error)
	default:
		proc.actions = offer.Actions
		return nil
	}
	_ = proc.finish(err)
	return err
}

func (proc *process) kill() { _ = proc.cmd.Process.Kill() } // it may have exited

// dismiss asks the process to exit, and kills it if it does not.
func (proc *process) dismiss() {
	_ = proc.conn.CloseWrite()
	select {
	case <-proc.exited:
	case <-time.After(exitGrace):
		proc.kill()
	}
}

// finish ends the process after a read has failed, and says what happened.
func (proc *process) finish(readErr error) error {
	proc.dismiss()
	<-proc.exited
	proc.conn.Close()
	if errors.Is(readErr, os.ErrDeadlineExceeded) {
		return errors.New("the plugin stopped answering")
	}
	if errors.Is(readErr, wire.ErrMalformed) {
		return fmt.Errorf("the plugin wrote stray bytes to file descriptor %d", wire.LinkFD)
	}
	return fmt.Errorf("the plugin ended (%s)", proc.cmd.ProcessState)
}

func socketPair() (ours *net.UnixConn, theirs *os.File, _ error) {
	syscall.ForkLock.RLock() // no other child may inherit either end
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(fds[0])
		syscall.CloseOnExec(fds[1])
	}
	syscall.ForkLock.RUnlock()
	if err != nil {
		return nil, nil, err
	}
	for _, fd := range fds {
		_ = syscall.SetsockoptInt(fd, syscall.SOL_SOCKET, syscall.SO_SNDBUF, 1<<20) // fewer wake-ups, if allowed
	}
	file, theirs := os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link")
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		theirs.Close()
		return nil, nil, err
	}
	return conn.(*net.UnixConn), theirs, nil
}

// inherited is all that a plugin sees of the server's environment. Any other variable could be a secret;
// a handler gets the ones it needs through its config.
var inherited = []string{
	"PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL", "SSL_CERT_FILE", "SSL_CERT_DIR",
	"GOGC", "GOMAXPROCS", "GOMEMLIMIT", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR",
}

func isPrivate(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return !slices.Contains(inherited, name)
}
