package trial

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/internal/cluster"
)

// TetherFlag makes `grainmill serve` stop when its standard input ends, which it does however the parent ends.
const TetherFlag = "tethered"

const stopPatience = 15 * time.Second

var errRemoved = errors.New("the node has been removed")

// Node is a child process.
type Node struct {
	Number int    `json:"node"`
	PID    int    `json:"pid"`
	GRPC   string `json:"grpc"`
	HTTP   string `json:"http"`
	Peer   string `json:"peer"`
	Data   string `json:"data"`
	// Args start it again.
	Args []string `json:"-"`

	firstArgs []string
	cmd       *exec.Cmd
	tether    io.Closer
	ended     chan struct{}
	lastLine  string
}

func (c *Config) node(number int, tokenFile, members string) *Node {
	addr := func(offset int) string { return fmt.Sprint("127.0.0.1:", c.Port+PortStep*(number-1)+offset) }
	n := &Node{Number: number, GRPC: addr(0), HTTP: addr(1), Peer: addr(2), Data: c.dataOf(number), ended: make(chan struct{})}
	n.Args = []string{"serve", "--data", n.Data, "--listen", n.GRPC, "--http", n.HTTP, "--peer", n.Peer}
	n.firstArgs = []string{"--" + TetherFlag, "--admin-token-file", tokenFile, "--shards", fmt.Sprint(c.Shards), "--join", members}
	return n
}

func (n *Node) start(ctx context.Context, log io.Writer, ended chan<- *Node) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	output, theirs, err := os.Pipe()
	if err != nil {
		return err
	}
	n.cmd = exec.Command(program, slices.Concat(n.Args, n.firstArgs)...)
	n.cmd.Stdout, n.cmd.Stderr = theirs, theirs
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is for the parent, which then stops it
	if n.tether, err = n.cmd.StdinPipe(); err == nil {
		err = n.cmd.Start()
	}
	if theirs.Close(); err != nil {
		return errors.Join(err, output.Close())
	}
	n.PID = n.cmd.Process.Pid
	listening := make(chan struct{})
	go func() {
		started := n.relay(output, log, listening)
		_ = n.cmd.Wait() // State says how it ended
		if close(n.ended); started {
			ended <- n
		}
	}()
	select {
	case <-listening:
		return nil
	case <-ctx.Done():
		_ = n.cmd.Process.Kill() // while it starts, it may be waiting for the others
		<-n.ended
		return ctx.Err()
	case <-n.ended:
		if n.Removed() {
			return errRemoved
		}
		return fmt.Errorf("node %d did not start (%s): %s", n.Number, n.State(), n.lastLine)
	}
}

// relay copies the node's lines until it ends, and reports whether it came to listen.
func (n *Node) relay(output io.ReadCloser, log io.Writer, listening chan<- struct{}) (started bool) {
	defer output.Close()
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if line == "" && err != nil {
			return started
		}
		n.lastLine = strings.TrimPrefix(strings.TrimSuffix(line, "\n"), "grainmill: ")
		if !started && strings.HasPrefix(n.lastLine, "listening grpc=") {
			started = true
			close(listening)
		} else {
			fmt.Fprintf(log, "node %d: %s\n", n.Number, n.lastLine)
		}
	}
}

// State says how a node has ended.
func (n *Node) State() string { return n.cmd.ProcessState.String() }

// Removed reports whether a node has ended because it is no longer a member.
func (n *Node) Removed() bool {
	_, err := os.Stat(n.Data + "/" + cluster.RemovedFile)
	return err == nil
}

func (n *Node) stop() {
	n.tether.Close()
	_ = n.cmd.Process.Signal(syscall.SIGCONT) // it may have been suspended, or have ended
	defer time.AfterFunc(stopPatience, func() { _ = n.cmd.Process.Kill() }).Stop()
	<-n.ended
}
