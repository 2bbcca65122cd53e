package main

import (
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const checkout = "../.."

var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

// unchecked lists the blocks of the manual that no test here can run, by page and first words. Every other block
// is run (sessions_test.go), or compiled or validated (snippets_test.go).
var unchecked = []struct{ page, start string }{
	{"README.md", "go run ./samples/wordcount"},     // these very tests, and the sample's own
	{"docs/development.md", "go test ./test/chaos"}, // the long fault runs
	{"docs/connectors.md", "grpcurl"},               // needs grpcurl, as does test/interop
	{"docs/install.md", "GRAINMILL_TOKEN=$(sudo"},   // needs systemd
	{"docs/install.md", "docker build"},             // needs Docker
	{"docs/install.md", "kubectl"},                  // needs Kubernetes
	{"docs/development.md", "VERSION="},             // builds for four platforms
	{"docs/operations.md", "scrape_configs:"},       // is for Prometheus
	{"docs/queries.md", "from TOPIC"},               // is a grammar
}

// block is a fenced block of the manual.
type block struct{ page, language, text string }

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

// examples returns the blocks in those languages that are to be checked, each page's in order.
func examples(t *testing.T, languages ...string) (blocks []block) {
	for name, page := range manual(t) {
		for _, found := range codeBlock.FindAllStringSubmatch(page, -1) {
			if slices.Contains(languages, found[1]) && excuse(name, found[2]) < 0 {
				blocks = append(blocks, block{name, found[1], found[2]})
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatalf("the manual has no block in %v", languages)
	}
	return blocks
}

// excuse returns a block's index in unchecked, or -1.
func excuse(page, text string) int {
	return slices.IndexFunc(unchecked, func(u struct{ page, start string }) bool {
		return u.page == page && strings.HasPrefix(text, u.start)
	})
}

func TestEveryBlockInTheManualIsCheckedOrListed(t *testing.T) {
	checked, excused := append([]string{"go", "yaml"}, sessionLanguages...), make([]int, len(unchecked))
	for name, page := range manual(t) {
		for _, found := range codeBlock.FindAllStringSubmatch(page, -1) {
			if i := excuse(name, found[2]); i >= 0 {
				excused[i]++
			} else if !slices.Contains(checked, found[1]) {
				t.Errorf("%s: mark this block as one of %v, or list it in unchecked:\n%s", name, checked, found[0])
			}
		}
		if rest := codeBlock.ReplaceAllString(page, ""); strings.Contains(rest, "```") || strings.Contains(rest, "~~~") {
			t.Errorf("%s has a block that the tests cannot see: begin it with ```LANGUAGE, unindented", name)
		}
	}
	for i, n := range excused {
		if n != 1 {
			t.Errorf("%v stands for %d blocks", unchecked[i], n)
		}
	}
}

func TestTheManualNamesEveryCommandAndFlag(t *testing.T) {
	var text string
	for _, page := range manual(t) {
		text += page
	}
	mention := func(words string) {
		if !regexp.MustCompile("[` |]" + words + "[^\\w-]").MatchString(text) {
			t.Errorf("the manual does not name %s", words)
		}
	}
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		mention(strings.TrimPrefix(cmd.CommandPath(), "grainmill "))
		cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden {
				mention("--" + flag.Name)
			}
		})
		for _, sub := range cmd.Commands() {
			visit(sub)
		}
	}
	visit(rootCommand())
}
