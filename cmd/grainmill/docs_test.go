package main

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

const checkout = "../.."

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// manual returns the text of each page by its path in the checkout.
func manual(t *testing.T) map[string]string {
	root, pages := os.DirFS(checkout), map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md", "samples/*/*.md"} {
		names, _ := fs.Glob(root, pattern) // the pattern is well formed
		for _, name := range names {
			text, err := fs.ReadFile(root, name)
			if err != nil {
				t.Fatal(err)
			}
			pages[name] = string(text)
		}
	}
	return pages
}

func blocksOf(page, language string) (blocks []string) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			blocks = append(blocks, block[2])
		}
	}
	return blocks
}

// The lines run as if pasted, so nothing waits for the server to be ready. A comment is its line's output.
func TestReadmeSession(t *testing.T) {
	t.Parallel()
	blocks := blocksOf(manual(t)["README.md"], "sh")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.HasPrefix(block, "go install ./cmd/grainmill\n") })
	if i < 0 {
		t.Fatal("the README has no block that begins by installing the binary")
	}
	term, addr, outputs := newTerminal(t), testbed.FreeAddr(t), 0
	data := term.dir
	term.dir, term.env = checkout, append(term.env, "GRAINMILL_SERVER="+addr, "GOFLAGS=-ldflags=-w")
	for _, line := range strings.Split(strings.TrimSpace(blocks[i]), "\n")[1:] {
		if server, ok := strings.CutSuffix(line, " &"); ok {
			defer testbed.Spawn(t, term.command("exec "+server+" --data '"+data+"' --listen "+addr+" --http 127.0.0.1:0")).Stop()
		} else if _, shown, ok := strings.Cut(line, " # "); ok {
			term.enter(line, shown+"\n")
			outputs++
		} else {
			term.must(line)
		}
	}
	if outputs == 0 {
		t.Error("the block shows no output to compare")
	}
}

func TestAppsInTheManualPassCheck(t *testing.T) {
	t.Parallel()
	apps := 0
	for name, page := range manual(t) {
		for _, block := range blocksOf(page, "yaml") {
			if !strings.Contains("\n"+block, "\napp_name:") {
				continue
			}
			apps++
			if result := testbed.Run(t, testbed.Command(t, "check", testbed.WriteFile(t, "app.yaml", block)), ""); result.Code != 0 {
				t.Errorf("%s:\n%s%s", name, block, result.Stderr)
			}
		}
	}
	if apps == 0 {
		t.Error("found no app")
	}
}
