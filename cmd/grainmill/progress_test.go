package main

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/grainmill/grainmill/internal/testbed"
)

// onTerminal starts a command with a terminal as its standard error. The function waits until that shows some text.
func onTerminal(t *testing.T, cmd *exec.Cmd) (await func(text string)) {
	t.Helper()
	screen, tty, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	cmd.Stderr = tty
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = cmd.Wait(), screen.Close() })
	var shown []byte
	return func(text string) {
		t.Helper()
		for chunk := make([]byte, 4096); !strings.Contains(string(shown), text); {
			n, err := screen.Read(chunk)
			if shown = append(shown, chunk[:n]...); err != nil {
				t.Fatalf("the terminal never showed %q: %q", text, shown)
			}
		}
	}
}

func TestProgressShowsOnATerminal(t *testing.T) {
	t.Parallel()
	s := testbed.Start(t, "run", testbed.DemoApp(t))
	cmd := s.Command("append", "demo", "adds")
	in, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	cmd.Stdout = &out
	await := onTerminal(t, cmd)
	if _, err := io.WriteString(in, `{"name":"a","n":1}`+"\n"); err != nil {
		t.Fatal(err)
	}
	await("storing")
	await("19 B")
	in.Close()
	if err := cmd.Wait(); err != nil || !strings.HasPrefix(out.String(), `{"accepted":1`) {
		t.Errorf("append printed %q, and ended with %v", &out, err)
	}
}

func TestWaitShowsTheBacklog(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	endpoint := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-release }))
	defer endpoint.Close()
	defer close(release)
	s := testbed.Start(t, "run", testbed.WriteFile(t, "app.yaml",
		"app_name: slow\ntopics: [{topic_name: in}]\nsinks: [{sink_name: out, type: http, topic_name: in, url: '"+endpoint.URL+"'}]"))
	s.Must("1\n2\n3\n", "append", "slow", "in", "--key", "k")
	await := onTerminal(t, s.Command("wait", "slow"))
	await("waiting for slow")
	await("(0/")
}
