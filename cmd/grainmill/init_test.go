package main

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

// terminal is a shell outside the checkout, with the binary on its PATH and no network for Go.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T) *terminal {
	return &terminal{t, t.TempDir(), append(testbed.Command(t).Env,
		"PATH="+filepath.Dir(testbed.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"), "GOPROXY=off", "GOWORK=off",
		// The SDK is compiled anew in each directory, so spare it the optimizer.
		"GOFLAGS=-vet=off -ldflags=-w '-gcflags=github.com/grainmill/grainmill/...=-N -l -dwarf=false'",
	)}
}

func (term *terminal) command(line string) *exec.Cmd {
	cmd := exec.CommandContext(term.t.Context(), "sh", "-c", line)
	cmd.Dir, cmd.Env = term.dir, term.env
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

func (term *terminal) edit(file, before, after string) {
	term.t.Helper()
	text := term.read(file)
	if strings.Count(text, before) != 1 {
		term.t.Fatalf("%s does not have this once:\n%s", file, before)
	}
	if err := os.WriteFile(filepath.Join(term.dir, file), []byte(strings.Replace(text, before, after, 1)), 0o600); err != nil {
		term.t.Fatal(err)
	}
}

// enter runs a command of the guide. If the guide shows its output, in which ... is any text, that must match.
func (term *terminal) enter(line, shown string) {
	term.t.Helper()
	switch dir, cd := strings.CutPrefix(line, "cd "); {
	case cd:
		term.dir = filepath.Join(term.dir, dir)
	case strings.HasPrefix(line, "grainmill run "):
		server := testbed.Spawn(term.t, term.command("exec "+line+" --listen 127.0.0.1:0 --http 127.0.0.1:0"))
		server.AwaitOutput("listening grpc=")
		term.env = append(term.env, "GRAINMILL_SERVER="+regexp.MustCompile(`grpc=(\S+)`).FindStringSubmatch(server.Stderr())[1])
	default:
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(shown), `\.\.\.`, ".+") + "$")
		if got := term.must(line); shown != "" && !pattern.MatchString(got) || strings.HasPrefix(line, "go test") && !strings.HasPrefix(got, "ok") {
			term.t.Fatalf("%s printed\n%swant\n%s", line, got, shown)
		}
	}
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

func TestGettingStarted(t *testing.T) {
	t.Parallel()
	guide, err := os.ReadFile("../../docs/getting-started.md")
	if err != nil {
		t.Fatal(err)
	}
	term := newTerminal(t)
	for _, block := range regexp.MustCompile("(?s)```(\\w+)\n(.*?)```").FindAllStringSubmatch(string(guide), -1) {
		switch kind, text := block[1], block[2]; kind {
		case "console":
			for _, step := range strings.Split(text, "$ ")[1:] {
				line, shown, _ := strings.Cut(step, "\n")
				term.enter(line, shown)
			}
		case "diff":
			term.patch(text)
		default:
			term.edit("plugin/main.go", text, text)
		}
	}
	term.enter("grainmill get hello users ann", "3\n")

	// The plugin takes an older version of a library that the server and the SDK use. To need no network, that
	// version is a copy of the present one with a mark in it.
	const library = "github.com/tidwall/gjson"
	term.must(`cp -R "$(go list -m -f '{{.Dir}}' ` + library + `)" old && chmod -R u+w old
		echo 'package gjson; const Mark = "old"' > old/mark.go
		go mod edit -droprequire ` + library + ` && go mod edit -require ` + library + `@v1.0.0 -replace ` + library + `@v1.0.0=./old`)
	term.edit("plugin/main.go", "import ", "import \""+library+"\"\nimport ")
	term.edit("plugin/main.go", "g.Reply(", "g.Reply(handler.Text(gjson.Mark)) // ")
	term.must("grainmill sdk && grainmill deploy . --token-file grainmill-data/admin.token")
	term.enter("grainmill invoke hello users ann visitsTo", `"old"`+"\n")
}

func TestSDK(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.must("mkdir 'My App' && cd 'My App' && printf mine > .gitignore && grainmill init .")
	term.dir = filepath.Join(term.dir, "My App")
	term.enter("head -1 app.yaml && cat .gitignore", "app_name: My_App\nmine\n/grainmill-data/\n/grainmill-cluster/\n")

	// Every package is whole, and nothing else is there.
	const sdk = "github.com/grainmill/grainmill/"
	needed := term.must("go list -deps " + sdk + "client " + sdk + "handler/...")
	err := fs.WalkDir(os.DirFS(filepath.Join(term.dir, "grainmill-sdk")), ".", func(path string, d fs.DirEntry, err error) error {
		if dir := filepath.Dir(path); err == nil && !d.IsDir() && dir != "." && (strings.HasSuffix(path, "_test.go") || !strings.Contains(needed, sdk+dir+"\n")) {
			t.Errorf("the SDK does not need %s", path)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}

	mod, sum := term.read("go.mod"), term.read("go.sum")
	term.must(`touch grainmill-sdk/handler/stale.go && rm go.sum && go mod edit -require github.com/hashicorp/raft@v1.0.0 -droprequire gopkg.in/yaml.v3
		grainmill sdk && test ! -e grainmill-sdk/handler/stale.go`)
	if term.read("go.mod") != mod || term.read("go.sum") != sum {
		t.Errorf("after a refresh, go.mod is\n%s", term.read("go.mod"))
	}
	term.enter("LC_ALL=C ls -A", ".gitignore\napp.yaml\ngo.mod\ngo.sum\ngrainmill-sdk\nplugin\n")

	for line, complaint := range map[string]string{
		"grainmill init .":     "app.yaml already exists",
		"grainmill sdk plugin": "name the directory of a Go module",
		"mkdir -p other/grainmill-sdk && cp go.mod other && grainmill sdk other": "was not written by grainmill",
	} {
		wantFailure(t, testbed.Run(t, term.command(line), ""), complaint)
	}
}
