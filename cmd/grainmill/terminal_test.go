package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/trial"
)

// terminal is a shell outside the checkout, with the binary on its PATH and no network for Go.
// Each port that the manual names stands for a free one on loopback.
type terminal struct {
	t       *testing.T
	dir     string
	env     []string
	addrs   map[string]string // by the manual's port
	servers []*testbed.Process
}

var (
	manualAddr    = regexp.MustCompile(`(?:127\.0\.0\.1|localhost|0\.0\.0\.0|mill1\.example\.com):\d{4}\b`)
	serverCommand = regexp.MustCompile(`^grainmill (?:run|serve|cluster local)\b`)
	nodePID       = regexp.MustCompile(`"pid":(\d+)`)
)

func newTerminal(t *testing.T) *terminal {
	root, _ := filepath.Abs(checkout) // the working directory exists
	term := &terminal{t: t, dir: t.TempDir(), addrs: map[string]string{}}
	term.env = append(testbed.Command(t).Env, "CHECKOUT="+root,
		"PATH="+filepath.Dir(testbed.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"), "GOPROXY=off", "GOWORK=off", "no_proxy=*",
		// The SDK is compiled anew in each directory, so spare it the optimizer.
		"GOFLAGS=-vet=off -ldflags=-w '-gcflags=github.com/grainmill/grainmill/...=-N -l -dwarf=false'",
	)
	return term
}

func (term *terminal) localize(text string) string {
	return manualAddr.ReplaceAllStringFunc(text, func(addr string) string {
		_, port, _ := strings.Cut(addr, ":")
		if term.addrs[port] == "" {
			term.addrs[port] = testbed.FreeAddr(term.t)
		}
		return term.addrs[port]
	})
}

// reserveCluster finds ports that lie as those of `cluster local` do, below the ranges of the other tests.
func (term *terminal) reserveCluster() (first int) {
	for free := 0; free < 9; {
		first, free = 6000+rand.IntN(3800), 0
		for i := range 9 {
			offset := i/3*trial.PortStep + i%3
			addr := fmt.Sprint("127.0.0.1:", first+offset)
			if port, err := net.Listen("tcp", addr); err == nil {
				port.Close()
				term.addrs[fmt.Sprint(trial.DefaultPort+offset)] = addr
				free++
			}
		}
	}
	return first
}

func (term *terminal) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(term.t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = term.dir, append([]string{term.localize("GRAINMILL_SERVER=127.0.0.1:5056")}, term.env...)
	return cmd
}

func (term *terminal) must(line string) string {
	term.t.Helper()
	result := testbed.Run(term.t, term.command(line), "")
	if result.Code != 0 {
		term.t.Fatalf("%s: %+v", line, result)
	}
	return result.Stdout
}

func (term *terminal) read(file string) string {
	term.t.Helper()
	text, err := os.ReadFile(filepath.Join(term.dir, file))
	if err != nil {
		term.t.Fatal(err)
	}
	return string(text)
}

func (term *terminal) write(file, text string) {
	term.t.Helper()
	if err := os.WriteFile(filepath.Join(term.dir, file), []byte(text), 0o600); err != nil {
		term.t.Fatal(err)
	}
}

func (term *terminal) edit(file, before, after string) {
	term.t.Helper()
	text := term.read(file)
	if strings.Count(text, before) != 1 {
		term.t.Fatalf("%s does not have this once:\n%s", file, before)
	}
	term.write(file, strings.Replace(text, before, after, 1))
}

func (term *terminal) patch(diff string) {
	term.t.Helper()
	file, lines, _ := strings.Cut(strings.TrimPrefix(diff, "--- "), "\n")
	var before, after string
	for line := range strings.Lines(lines) {
		if line[0] != '+' {
			before += line[1:]
		}
		if line[0] != '-' {
			after += line[1:]
		}
	}
	term.edit(file, before, after)
}

// enter runs a command of the manual. What the manual shows under it, in which ... is any text, must be its output,
// or its error if it fails. A file that the manual shows with cat is written.
func (term *terminal) enter(line, shown string) {
	term.t.Helper()
	switch word, rest, _ := strings.Cut(line, " "); {
	case line == "go install ./cmd/grainmill": // it is on the PATH
	case line == "^C":
		term.interrupt()
	case word == "cd":
		term.dir = filepath.Join(term.dir, rest)
	case word == "export":
		term.env = append(term.env, term.localize(rest))
	case word == "cat":
		term.write(rest, shown)
	case line == "kill -9 PID":
		term.must("kill -9 " + nodePID.FindStringSubmatch(term.servers[0].Stdout())[1])
	case serverCommand.MatchString(line):
		term.serve(line)
	default:
		result := testbed.Run(term.t, term.command(term.localize(line)), "")
		got, want := result.Stdout, strings.TrimSpace(shown)
		if result.Code != 0 {
			got, want = result.Stderr, cmp.Or(want, "no failure")
		} else if strings.HasPrefix(line, "go test") {
			want = "ok ..."
		}
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), `\.\.\.`, ".+") + "$")
		if want != "" && !pattern.MatchString(strings.TrimSpace(got)) {
			term.t.Fatalf("%s gave %+v\nwant %s", line, result, want)
		}
	}
}

// serve leaves a server running, in place of the earlier ones unless it joins them. After a line that ends in &,
// the next runs at once, as it would if both were pasted.
func (term *terminal) serve(line string) {
	term.t.Helper()
	if !strings.Contains(line, "--join") {
		term.interrupt()
	}
	line, pasted := strings.CutSuffix(line, " &")
	flags, ready := term.localize(" --listen 127.0.0.1:5056 --http 127.0.0.1:5057"), "listening grpc="
	if strings.HasPrefix(line, "grainmill cluster local") {
		flags, ready = fmt.Sprint(" --port ", term.reserveCluster()), `"node":3`
	} else if strings.Contains(line, "0.0.0.0") {
		flags += " --require-auth" // which that address implies, and loopback does not
	}
	// The line's own flags come last, and so win.
	server := testbed.Spawn(term.t, term.command("exec "+serverCommand.ReplaceAllString(term.localize(line), "$0"+flags)))
	term.servers = append(term.servers, server)
	if !pasted {
		server.AwaitOutput(ready)
	}
}

// interrupt stops the servers, each of which must exit with 0.
func (term *terminal) interrupt() {
	term.t.Helper()
	for _, server := range term.servers {
		server.Stop()
	}
	term.servers = nil
}
