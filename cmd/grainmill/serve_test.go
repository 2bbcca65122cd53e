package main

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestStopAndRestart(t *testing.T) {
	s := start(t)
	s.prints("", `invoke demo counters ann add {"n":2}`, "2")
	watcher := testbed.Spawn(t, s.Command("watch", "demo", "counters"))
	watcher.AwaitOutput(`"value":2`)
	token := s.Token()
	wantFailure(t, testbed.Run(t, testbed.Command(t, "serve", "--data", s.Data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"), ""), s.Data)

	s.Signal(os.Interrupt)
	if code := s.Wait(); code != 0 {
		t.Fatalf("the server exited with %d", code)
	}
	t.Setenv("PATH", "") // a restart needs no Go
	s.Restart()
	s.prints("", `invoke demo counters ann add {"n":2}`, "4")
	watcher.AwaitOutput(`"value":4`)
	if info, err := os.Stat(s.TokenFile()); err != nil || info.Mode().Perm() != 0o600 || s.Token() != token {
		t.Errorf("the token changed, or its file is %v, %v", info, err)
	}
}

func TestNoServer(t *testing.T) {
	t.Parallel()
	gone, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	gone.Close()
	wantFailure(t, testbed.Run(t, testbed.Command(t, "status", "--server", gone.Addr().String()), ""), "no server answers at "+gone.Addr().String())
}

func TestDeploy(t *testing.T) {
	s := session{testbed.Start(t, "serve"), t}
	admin := " --token-file " + s.TokenFile()
	s.fails("", "deploy "+testbed.DemoApp(t), "--token-file")
	withToken := s.Command("deploy", testbed.DemoApp(t))
	withToken.Env = append(withToken.Env, "GRAINMILL_TOKEN="+s.Token())
	if result := testbed.Run(t, withToken, ""); !strings.HasPrefix(result.Stdout, `{"app":"demo","version":1,`) {
		t.Fatalf("deploy gave %+v", result)
	}
	s.prints("", "put demo plain a 1")

	without := testbed.DemoApp(t, "  - table_name: plain\n", "")
	s.fails("", "deploy "+without+admin, "plain")
	s.fails("", "deploy "+testbed.DemoApp(t, "action_name: echo", "action_name: missing")+admin, "missing")
	s.fails("", "deploy "+without+" --drop plain,plian"+admin, `--drop "plian" matches nothing that this version removes, which is: plain`)
	s.fails("", "deploy "+testbed.DemoApp(t)+" --drop plain"+admin, `--drop "plain" matches nothing`, "leave it out")
	s.prints("", "get demo plain a", "1")
	s.Must("", strings.Fields("deploy "+without+" --drop plain"+admin)...)
	s.fails("", "get demo plain a", `no table "plain"`)

	s.fails("", "remove demo"+admin, "--yes")
	s.fails("", "remove demo --yes", "--token-file")
	s.prints("", "remove demo --yes"+admin)
	s.prints("", "status")
}

func TestRequireAuth(t *testing.T) {
	s := session{testbed.Start(t, "run", testbed.DemoApp(t), "--require-auth"), t}
	s.fails("", "scan demo plain", "admin token")
	s.prints("", "invoke demo counters a echo 1 --token-file "+s.TokenFile(), "1")
}

// source is an app in a module of its own, as a user has it.
type source struct {
	t   *testing.T
	dir string
}

func newSource(t *testing.T) source {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	s := source{t, t.TempDir()}
	s.write("go.work", fmt.Sprintf("go 1.26.0\nuse .\nuse %q\n", root))
	s.write("go.mod", "module greeter\ngo 1.26.0\n")
	s.write("app.yaml", `app_name: greeter
plugins: [./plugin]
tables:
  - table_name: people
    action_handlers: [{name: People, type: go, actions: [{action_name: greet}]}]
`)
	s.write("plugin/main.go", `package main
import ("greeter/words"; "github.com/grainmill/grainmill/handler")
func main() {
	handler.Serve(handler.Actions{"greet": func(g *handler.Grain, _ handler.Message) error { g.Reply(handler.Text(words.Greeting)); return nil }})
}`)
	s.greeting(`"hello"`)
	return s
}

func (s source) greeting(code string) {
	s.write("words/words.go", "package words\nconst Greeting = "+code)
}

func (s source) write(name, text string) {
	path := filepath.Join(s.dir, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		s.t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		s.t.Fatal(err)
	}
}

func TestRunWatch(t *testing.T) {
	t.Parallel()
	app := newSource(t)
	s := session{testbed.Start(t, "run", app.dir, "--watch"), t}
	s.prints("", "invoke greeter people ann greet", `"hello"`)
	app.greeting("oops")
	s.AwaitOutput("undefined: oops")
	s.prints("", "invoke greeter people ann greet", `"hello"`)
	app.greeting(`"welcome"`)
	s.AwaitOutput("deployed greeter version 2")
	s.prints("", "invoke greeter people ann greet", `"welcome"`)
	s.Stop()
}

func TestCheck(t *testing.T) {
	t.Parallel()
	app := newSource(t)
	check := func() testbed.Result { return testbed.Run(t, testbed.Command(t, "check", app.dir), "") }
	if result := check(); result.Code != 0 || !strings.Contains(result.Stderr, "greeter is valid") {
		t.Errorf("check gave %+v", result)
	}
	app.write("app.yaml", "app_name: greeter\nplugins: [./words]\n")
	wantFailure(t, check(), "not a main package")
	app.greeting("oops")
	wantFailure(t, check(), "words.go:2", "undefined: oops")
	app.write("app.yaml", "app_name: greeter\nplugins: [./lost]\n")
	wantFailure(t, check(), "plugin ./lost", "no such file")
	app.write("app.yaml", "app_name: greeter\ntabels: []\n")
	wantFailure(t, check(), "app.yaml:2", "tables")
	run := testbed.Command(t, "run", app.dir, "--data", t.TempDir(), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	wantFailure(t, testbed.Run(t, run, ""), "app.yaml:2")
}
