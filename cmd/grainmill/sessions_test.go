package main

import (
	"fmt"
	"os/exec"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

// A page's blocks in these languages run in order, in one terminal. In console, a command follows "$ " and its
// output is under it. In sh, a comment that is JSON is its line's output. A diff is applied.
var sessionLanguages = []string{"sh", "console", "diff"}

// scene is what a page leaves to its prose.
type scene struct {
	given []string // commands to run first
	swap  []string // pairs of the page's text, and what runs in its place
	then  func(*terminal)
}

var scenes = map[string]scene{
	"README.md": { // from source, so that the pasted lines have a build to wait for
		given: []string{"export GOFLAGS=-ldflags=-w"},
		swap:  []string{"samples/wordcount", `"$CHECKOUT"/samples/wordcount`},
	},
	"docs/backup.md": {
		given: []string{"grainmill run samples/bank"},
		swap:  []string{"grainmill recover --from node3 --from node5", "^C\ngrainmill recover --from restored --from node2"},
	},
	"docs/cluster.md": {
		given: []string{"grainmill cert ca --dir . && grainmill cert node mill1 --dir . && grainmill cert node mill2 --dir .", "ln -s grainmill-data/admin.token"},
		swap: []string{ // both machines are this one
			"--advertise mill1.example.com", "--advertise 127.0.0.1",
			"--advertise mill2.example.com", "--advertise 127.0.0.1 --data mill2 --listen 127.0.0.1:5156 --http 127.0.0.1:5157 --peer 127.0.0.1:5158",
			"mill2.example.com:5056", "127.0.0.1:5156",
		},
	},
	"docs/commands.md":        {given: []string{"grainmill run samples/bank"}},
	"docs/connectors.md":      {given: []string{"grainmill run app.yaml"}},
	"docs/getting-started.md": {then: pinAnOlderLibrary},
	"docs/http.md":            {given: []string{"grainmill run samples/bank"}},
	"docs/operations.md": {
		given: []string{"grainmill serve"},
		swap:  []string{"seconds=10", "seconds=1", "go tool pprof -top", "gzip -t <"}, // Go would have to build pprof first
	},
	"docs/queries.md":  {given: []string{"grainmill run app.yaml"}},
	"docs/security.md": {given: []string{"ln -s certs/ca.crt"}},
}

var sampleName = regexp.MustCompile(` samples/\w+`)

func TestSessionsInTheManual(t *testing.T) {
	t.Parallel()
	sessions := map[string][]block{}
	for _, b := range examples(t, sessionLanguages...) {
		sessions[b.page] = append(sessions[b.page], b)
	}
	for page := range scenes {
		if sessions[page] == nil {
			t.Errorf("%s has a scene and no session", page)
		}
	}
	for page, blocks := range sessions {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			term, scene := newTerminal(t), scenes[page]
			defer term.interrupt()
			for _, b := range examples(t, "yaml") {
				if b.page == page && strings.HasPrefix(b.text, "app_name:") {
					term.write("app.yaml", term.localize(b.text))
					break
				}
			}
			term.play(block{page, "sh", strings.Join(scene.given, "\n")})
			for _, b := range blocks {
				b.text = strings.NewReplacer(scene.swap...).Replace(b.text)
				term.play(b)
			}
			if scene.then != nil {
				scene.then(term)
			}
		})
	}
}

func (term *terminal) play(b block) {
	term.t.Helper()
	if _, err := exec.LookPath("curl"); err != nil && strings.Contains(b.text, "curl ") {
		term.t.Skip("the rest of this page needs curl")
	}
	// Each sample's plugin is built once for all pages, as app.yaml takes a binary in place of a package.
	for _, sample := range sampleName.FindAllString(b.text, -1) {
		sample = strings.TrimSpace(sample)
		plugin := testbed.Build(term.t, path.Join(checkout, sample, "plugin"))
		term.must(fmt.Sprintf(`mkdir -p %[1]s && ln -sf "$CHECKOUT"/%[1]s/app.yaml %s %[1]s`, sample, shellWord(plugin)))
	}
	switch text := strings.ReplaceAll(b.text, "\\\n", ""); b.language {
	case "diff":
		term.patch(text)
	case "console":
		for _, step := range strings.Split("\n"+text, "\n$ ")[1:] {
			line, shown, _ := strings.Cut(step, "\n")
			term.enter(line, shown)
		}
	case "sh":
		for line := range strings.Lines(text) {
			line, comment, _ := strings.Cut(line, " # ")
			if !strings.HasPrefix(comment, "{") {
				comment = ""
			}
			term.enter(strings.TrimSpace(line), comment)
		}
	}
}

// pinAnOlderLibrary goes on from Getting started. The plugin takes an older version of a library that the server and
// the SDK use. To need no network, that version is a copy of the present one with a mark in it.
func pinAnOlderLibrary(term *terminal) {
	term.enter("grainmill get hello users ann", "3")
	const library = "github.com/tidwall/gjson"
	term.must(`cp -R "$(go list -m -f '{{.Dir}}' ` + library + `)" old && chmod -R u+w old
		echo 'package gjson; const Mark = "old"' > old/mark.go
		go mod edit -droprequire ` + library + ` && go mod edit -require ` + library + `@v1.0.0 -replace ` + library + `@v1.0.0=./old`)
	term.edit("plugin/main.go", "import ", "import \""+library+"\"\nimport ")
	term.edit("plugin/main.go", "g.Reply(", "g.Reply(handler.Text(gjson.Mark)) // ")
	term.must("grainmill sdk && grainmill deploy . --token-file grainmill-data/admin.token")
	term.enter("grainmill invoke hello users ann visitsTo", `"old"`)
}
