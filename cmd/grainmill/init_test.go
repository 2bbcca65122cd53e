package main

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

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

	// So is each module that it imports on some system, and no other.
	imported := term.must(`for os in linux darwin; do for cgo in 0 1; do
		GOOS=$os CGO_ENABLED=$cgo go list -deps -f '{{with .Module}}{{.Path}}{{end}}' ` + sdk + "client " + sdk + "handler/... || exit; done; done")
	for _, required := range regexp.MustCompile(`(?m)^\t(\S+) v`).FindAllStringSubmatch(term.read("go.mod"), -1) {
		if !strings.Contains(imported, required[1]+"\n") {
			t.Errorf("the SDK does not need %s: add it to notForSDK in internal/scaffold", required[1])
		}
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
