package main_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/wordcount/actions"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// book returns Newton's Opticks, which comes with Go.
func book(t *testing.T) string {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src/testdata/Isaac.Newton-Opticks.txt"))
	if err != nil {
		t.Skip("this Go distribution leaves its test data out:", err)
	}
	return string(text)
}

var word = regexp.MustCompile(`[^ .\r\n]+`)

// tally is the independent count.
func tally(text string) (counts map[string]int64, words int64) {
	counts = map[string]int64{}
	for _, w := range word.FindAllString(strings.ToLower(text), -1) {
		if strings.TrimSpace(w) != "" {
			counts[w]++
			words++
		}
	}
	return counts, words
}

var printedWord = regexp.MustCompile(`(?m)^ +(\d+)  (".*")$`)

func checkOutput(t *testing.T, result testbed.Result, text string) {
	t.Helper()
	want, words := tally(text)
	figures := fmt.Sprintf("doc.txt: %d words, %d periods\n", words, strings.Count(text, "."))
	if result.Code != 0 || !strings.HasPrefix(result.Stdout, figures) {
		t.Fatalf("want %sgot exit code %d, %.200s%s", figures, result.Code, result.Stdout, result.Stderr)
	}
	got := map[string]int64{}
	for _, found := range printedWord.FindAllStringSubmatch(result.Stdout, -1) {
		w, _ := strconv.Unquote(found[2])
		got[w], _ = strconv.ParseInt(found[1], 10, 64)
	}
	if !maps.Equal(got, want) {
		t.Errorf("the counts of %d words differ from the independent count of %d", len(got), len(want))
	}
}

func runSample(t *testing.T, content string) testbed.Result {
	return testbed.Run(t, exec.Command(testbed.Build(t, "."), testbed.WriteFile(t, "doc.txt", content), "--top=1000000"), "")
}

func TestBook(t *testing.T) {
	text := book(t)
	checkOutput(t, runSample(t, text), text)
}

func TestAwkwardText(t *testing.T) {
	for name, text := range map[string]string{
		"empty":               "",
		"one-character lines": "a\n.\n \né\n语\na",
		"other scripts":       "Élan ÉLAN élan. Ёж ёж 日本語 🙂 🙂.\n",
		"CRLF and CR":         "One two.\r\nTwo\r\n\r\nthree\rthree",
		"a 3 MB line":         strings.Repeat("Over and over. ", 200_000),
		"a long word":         "a " + strings.Repeat("b", 300_000) + " a",
	} {
		t.Run(name, func(t *testing.T) { checkOutput(t, runSample(t, text), text) })
	}
	t.Run("BOM", func(t *testing.T) { checkOutput(t, runSample(t, "\ufeffThe the"), "The the") })
	t.Run("UTF-16", func(t *testing.T) { checkOutput(t, runSample(t, "\xff\xfeA\x00 \x00\xe9\x00"), "A é") })
	t.Run("Latin-1", func(t *testing.T) {
		if result := runSample(t, "fine\ncaf\xe9\n"); result.Code != 1 || !strings.Contains(result.Stderr, "line 2 is not UTF-8") {
			t.Errorf("got %+v", result)
		}
	})
}

// countThroughKills loads a text in rounds, and calls kill in each while its events are on their way.
func countThroughKills(t *testing.T, kill func(*testbed.Server)) {
	const rounds = 20
	lines := strings.Split(book(t), "\n")
	s, ctx, random := testbed.Start(t, "run", "."), testbed.Context(t), rand.New(rand.NewPCG(7, 7))
	c := s.Client()
	topic := c.Topic("wordcount", "line_topic")
	for range rounds {
		killAt, killed := random.IntN(len(lines)), make(chan struct{})
		appended := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < len(lines) && err == nil; i++ {
				event := client.Event{Key: actions.Start(lines[i], 2), Payload: client.JSON(actions.Line{DocName: "doc.txt", Line: lines[i]})}
				if err = topic.AppendAsync(ctx, event); i == killAt {
					err = topic.Flush(ctx) // so that the server is at work on these
					close(killed)
				}
			}
			appended <- err
		}()
		select {
		case <-killed:
			kill(s)
		case <-ctx.Done():
		}
		if err := <-appended; err != nil {
			t.Fatal(err)
		}
	}
	if err := c.Wait(ctx, "wordcount"); err != nil {
		t.Fatal(err)
	}
	empty := testbed.WriteFile(t, "doc.txt", "")
	result := testbed.Run(t, exec.Command(testbed.Build(t, "."), "--server", s.Addr, "--top=1000000", empty), "")
	checkOutput(t, result, strings.Repeat(strings.Join(lines, "\n")+"\n", rounds))
}

func TestServerKilled(t *testing.T) {
	t.Parallel()
	countThroughKills(t, func(s *testbed.Server) {
		s.Kill()
		s.Restart()
	})
}

func TestPluginKilled(t *testing.T) {
	t.Parallel()
	last := 0
	countThroughKills(t, func(s *testbed.Server) {
		testbed.Eventually(t, "a new plugin process", func() bool {
			children := s.Children()
			if len(children) != 1 || children[0] == last {
				return false
			}
			last = children[0]
			return syscall.Kill(last, syscall.SIGKILL) == nil
		})
	})
}
