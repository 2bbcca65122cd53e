package testbed

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed/demo"
)

// Server is a server process, with a data directory and ports of its own.
type Server struct {
	*Process
	Data, Addr, HTTPAddr string
	PeerAddr             string
	t                    testing.TB
}

var listening = regexp.MustCompile(`listening grpc=(\S+) http=([^\s"]+)(?: peer=([^\s"]+))?["\n]`)

// Start starts a server with arguments such as "serve", or "run" and an app, and waits until it is ready.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := &Server{Data: filepath.Join(t.TempDir(), "data"), Addr: "127.0.0.1:0", HTTPAddr: "127.0.0.1:0", t: t}
	s.Restart(args...)
	return s
}

// Restart starts a server that has ended again, on the same data and ports. With no arguments it is "serve".
func (s *Server) Restart(args ...string) {
	s.t.Helper()
	if len(args) == 0 {
		args = []string{"serve"}
	}
	s.Process = Spawn(s.t, Command(s.t, append(args, "--data", s.Data, "--listen", s.Addr, "--http", s.HTTPAddr)...))
	s.AwaitOutput("listening grpc=")
	addrs := listening.FindStringSubmatch(s.Stderr())
	s.Addr, s.HTTPAddr, s.PeerAddr = addrs[1], addrs[2], addrs[3]
}

// TokenFile returns the path of the admin token.
func (s *Server) TokenFile() string { return filepath.Join(s.Data, "admin.token") }

// Token returns the admin token.
func (s *Server) Token() string {
	s.t.Helper()
	text, err := os.ReadFile(s.TokenFile())
	Check(s.t, err)
	return strings.TrimSpace(string(text))
}

// Client returns a client that holds the admin token. It is closed, with no flush, when the test ends.
func (s *Server) Client(options ...client.Option) *client.Client {
	s.t.Helper()
	return Dial(s.t, s.Addr, append(options, client.WithToken(s.Token()))...)
}

// Dial returns a client that is closed, with no flush, when the test ends.
func Dial(t testing.TB, addr string, options ...client.Option) *client.Client {
	t.Helper()
	c, err := client.Dial(addr, options...)
	Check(t, err)
	t.Cleanup(func() {
		ended, end := context.WithCancel(context.Background())
		end()
		_ = c.Close(ended)
	})
	return c
}

// Command returns a client command that is aimed at this server, and has no token.
func (s *Server) Command(args ...string) *exec.Cmd {
	s.t.Helper()
	cmd := Command(s.t, args...)
	cmd.Env = append(cmd.Env, "GRAINMILL_SERVER="+s.Addr)
	return cmd
}

// Run runs a client command, with stdin as its input.
func (s *Server) Run(stdin string, args ...string) Result {
	s.t.Helper()
	return Run(s.t, s.Command(args...), stdin)
}

// Must runs a client command that has to succeed, and returns its output without the last line end.
func (s *Server) Must(stdin string, args ...string) string {
	s.t.Helper()
	result := s.Run(stdin, args...)
	if result.Code != 0 {
		s.t.Fatalf("grainmill %s exited with %d:\n%s", strings.Join(args, " "), result.Code, result.Stderr)
	}
	return strings.TrimSuffix(result.Stdout, "\n")
}

// DemoApp writes an app.yaml that has the text of package demo's and names its built plugin, after replacing
// each old text with a new one. It returns the path.
func DemoApp(t testing.TB, oldNew ...string) string {
	t.Helper()
	plugin := Build(t, module+"/internal/testbed/demo/plugin")
	return WriteFile(t, "app.yaml", strings.NewReplacer(append(oldNew, "./plugin", strconv.Quote(plugin))...).Replace(demo.YAML))
}
