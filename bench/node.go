package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/client"
)

// command runs a program to its end, and returns its output.
func (b *bench) command(name string, args ...string) (string, error) {
	cmd := exec.CommandContext(b.ctx, name, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), "PEERS_HOME="+b.home), os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return string(out), nil
}

// node is a server process, and a client of it.
type node struct {
	*client.Client
	cmd            *exec.Cmd
	data           string
	addr, httpAddr string
	others         []*node // of its cluster, whose use of the machine counts as its own
}

func (n *node) all() []*node { return append([]*node{n}, n.others...) }

var listening = regexp.MustCompile(`listening grpc=(\S+) http=(\S+)`)

// serve starts a server on a data directory.
func (b *bench) serve(data string, flags ...string) (*node, error) {
	n := &node{data: data}
	command := slices.Concat(b.wrapper, []string{b.binary, "serve", "--data", data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags)
	n.cmd = exec.CommandContext(b.ctx, command[0], command[1:]...)
	stderr, err := n.cmd.StderrPipe()
	if err == nil {
		err = n.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	var said strings.Builder
	for lines := bufio.NewScanner(stderr); lines.Scan(); said.WriteString(lines.Text() + "\n") {
		if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			log := cmp.Or[io.Writer](b.serverLog, os.Stderr)
			go func() { _, _ = io.Copy(log, stderr) }() // it ends with the server
			n.addr, n.httpAddr = found[1], found[2]
			n.Client, err = client.Dial(n.addr)
			return n, err
		}
	}
	return nil, fmt.Errorf("the server ended (%w): %s", n.cmd.Wait(), &said)
}

func (b *bench) deploy(n *node, app string) error {
	_, err := b.command(b.binary, "deploy", app, "--server", n.addr, "--token-file", filepath.Join(n.data, "admin.token"))
	return err
}

func (n *node) stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	return errors.Join(n.Close(ctx), n.cmd.Process.Signal(syscall.SIGTERM), n.cmd.Wait())
}

// withApp runs f on a fresh server that has the app.
func (b *bench) withApp(app string, f func(*node) error) error {
	data, err := os.MkdirTemp(b.scratch, "data")
	if err != nil {
		return err
	}
	defer os.RemoveAll(data)
	n, err := b.serve(data)
	if err != nil {
		return err
	}
	if err = b.deploy(n, app); err == nil {
		err = f(n)
	}
	return errors.Join(err, n.stop())
}

// processes returns the /proc directories of the server and its plugins. There are none outside Linux.
func (n *node) processes() []string {
	server := fmt.Sprint("/proc/", n.cmd.Process.Pid)
	dirs := []string{server}
	all, _ := filepath.Glob("/proc/[0-9]*") // the pattern is well formed
	for _, dir := range all {
		if procField(dir, "status", "PPid:") == float64(n.cmd.Process.Pid) {
			dirs = append(dirs, dir)
		}
	}
	for _, other := range n.others {
		dirs = append(dirs, other.processes()...)
	}
	return dirs
}

func procField(dir, file, name string) float64 {
	text, _ := os.ReadFile(filepath.Join(dir, file)) // a process that has gone counts for nothing
	_, after, _ := bytes.Cut(text, []byte("\n"+name))
	var figure float64
	_, _ = fmt.Sscan(string(after), &figure)
	return figure
}

// memory sums a field of /proc's status, such as VmHWM, over the server and its plugins, in MiB.
func (n *node) memory(field string) (mib float64) {
	for _, dir := range n.processes() {
		mib += procField(dir, "status", field+":") / 1024
	}
	return mib
}

func cpuSeconds(dir string) float64 {
	stat, _ := os.ReadFile(filepath.Join(dir, "stat"))
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 13 {
		return 0
	}
	user, _ := strconv.ParseFloat(fields[11], 64)
	system, _ := strconv.ParseFloat(fields[12], 64)
	return (user + system) / 100
}

// timed runs f, and returns how long it took and a note of the processor time that it cost.
func (n *node) timed(f func() error) (seconds float64, note string, _ error) {
	atFirst, firstErr := n.usage()
	dirs := append(n.processes(), "/proc/self")
	before := make([]float64, len(dirs))
	for i, dir := range dirs {
		before[i] = cpuSeconds(dir)
	}
	start := time.Now()
	err := f()
	seconds = time.Since(start).Seconds()
	used := make([]string, len(dirs))
	for i, dir := range dirs {
		used[i] = fmt.Sprintf("%.1f", cpuSeconds(dir)-before[i])
	}
	atLast, lastErr := n.usage()
	note = fmt.Sprintf("%.1f s; %.0f syncs; CPU s of server/plugin/client %s; verified", seconds, atLast.syncs-atFirst.syncs, strings.Join(used, "/"))
	return seconds, note, errors.Join(firstErr, err, lastErr)
}
