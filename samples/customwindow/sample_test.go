package customwindow_test

import (
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var payload = regexp.MustCompile(`"door":"(\w+)","state":"(\w+)"`)

func TestWindowOfAPluginSurvivesACrash(t *testing.T) {
	source, err := os.ReadFile("app.yaml")
	if err != nil {
		t.Fatal(err)
	}
	plugin := strconv.Quote(testbed.Build(t, "./plugin"))
	app := strings.NewReplacer("./plugin", plugin, "2 sec", "300 millisec").Replace(string(source))
	s := testbed.Start(t, "run", testbed.WriteFile(t, "app.yaml", app))
	s.AwaitOutput("steady window started")
	want := func(command string, states ...string) {
		t.Helper()
		var got []string
		for _, match := range payload.FindAllStringSubmatch(s.Must("", strings.Fields(command)...), -1) {
			got = append(got, match[1]+" "+match[2])
		}
		if slices.Sort(got); !slices.Equal(got, states) {
			t.Errorf("%s gave %q, want %q", command, got, states)
		}
	}
	crash := func() {
		s.Must("", "wait", "doors")
		s.Kill()
		s.Restart()
	}

	s.Must("", "append", "doors", "contacts", "contacts.jsonl")
	crash()
	want("read doors changes --follow --limit 2", "back shut", "front open")
	crash()
	want("find doors settled", "back shut", "front open")
	want("find doors settled --filter state=='open'", "front open")

	// The window remembers that the front door is open, so only the back door changes.
	s.Must(`{"door":"front","state":"open"} {"door":"back","state":"open"}`, "append", "doors", "contacts")
	want("read doors changes --follow --limit 3", "back open", "back shut", "front open")
	want("read doors changes", "back open", "back shut", "front open")

	misspelt := testbed.WriteFile(t, "app.yaml", strings.Replace(app, "sample:steady", "sample:ready", 1))
	if r := s.Run("", "deploy", misspelt, "--drop", "settled", "--token-file", s.TokenFile()); !strings.Contains(r.Stderr, "there is no window sample:ready") {
		t.Errorf("an unknown window gave %+v", r)
	}
	want("find doors settled", "back open", "front open")

	if s.Stop(); !strings.Contains(s.Stderr(), "steady window stopped") {
		t.Error("the window was not stopped")
	}
}
