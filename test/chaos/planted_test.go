package chaos

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

var planted = flag.Bool("planted", false, "run the fault test on servers that are built with bugs")

// edit replaces a text in a copy of a source file.
type edit struct{ file, old, new string }

var (
	// The fence is for an epoch that is held up until its node leads again. That is rare, so this makes it common.
	lateEpochs = edit{"grain/epoch.go", "\tif err == nil {\n\t\terr = res.Err\n", `
		go func(late []byte, err error) {
			for end := time.Now().Add(time.Minute); err != nil && time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
				_, err = d.Shard.Propose(context.Background(), late)
			}
		}(command.Command(now), err)
		if err == nil {
			err = res.Err
	`}
	noFence = edit{"internal/ledger/ledger.go", "next.index != now.index || next.sequence != now.sequence+1 {", "false && next == now {"}
	// A node answers reads from its own replica.
	staleReads = edit{"internal/engine/state.go", "\t\treturn e.ops.readGrain(ctx, e.home(a, key), q)\n", `
		if r := e.node.AnyReplica(e.home(a, key).Shard); r != nil {
			return (&leader{Replica: r}).readGrain(nil, target{}, q)
		}
		return e.ops.readGrain(ctx, e.home(a, key), q)
	`}
	noConfirm  = edit{"internal/engine/state.go", "\tif err := l.confirm(ctx); err != nil {\n\t\treturn page, err\n\t}\n", ""}
	anyReplica = edit{"internal/cluster/replica.go", "func (n *Node) replica(", "func (n *Node) AnyReplica(id uint32) *Replica { return n.replica(id) }\nfunc (n *Node) replica("}
	// A shard forgets how far it has read the others' outboxes.
	lostCursors = edit{"grain/exchange.go", "WriteCursor(b, keys.Pair(in.owner, in.shard), offset)", "WriteCursor(b, keys.Pair(in.owner, in.shard), offset-offset%2)"}
	// Each replica stamps a command by its own clock.
	ownClock = []edit{
		{"internal/ledger/ledger.go", "max(l.clock, r.Time())", "max(l.clock, r.Time(), time.Now().UnixMilli())"},
		{"internal/ledger/ledger.go", "\t\"sync\"\n", "\t\"sync\"\n\t\"time\"\n"},
	}
)

func TestPlantedBugsAreCaught(t *testing.T) {
	if !*planted {
		t.Skip("it takes minutes; ask for it with -planted")
	}
	for _, bug := range []struct {
		name   string
		edits  []edit
		caught string // a pattern
	}{
		{"late epochs are fenced", []edit{lateEpochs}, "--- PASS"},
		{"no epoch fence", []edit{lateEpochs, noFence}, "the totals are wrong"},
		{"stale reads", []edit{staleReads, noConfirm, anyReplica}, "the history is not linearizable|has no grain"}, // a new replica may lack it
		{"mail delivered twice", []edit{lostCursors}, "the totals are wrong"},
		{"a replica's own clock", ownClock, "the replicas differ"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			run := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^TestFaults$", fmt.Sprint("-seed=", *seed), "-faults=20")
			run.Env = append(os.Environ(), "GOFLAGS=-overlay="+overlay(t, bug.edits))
			out, _ := run.CombinedOutput()
			at := regexp.MustCompile(bug.caught).FindIndex(out)
			if at == nil {
				t.Fatalf("the fault test does not say %q:\n%s", bug.caught, out)
			}
			line, _, _ := strings.Cut(string(out[at[0]:]), "\n")
			if t.Log(line); strings.Contains(line, context.DeadlineExceeded.Error()) {
				t.Errorf("the fault test hung, which shows nothing:\n%s", out)
			}
		})
	}
}

// overlay returns a file for `go build -overlay`.
func overlay(t *testing.T, edits []edit) string {
	copies := map[string]string{}
	for _, e := range edits {
		path, err := filepath.Abs(filepath.Join("../..", e.file))
		check(t, err)
		source, err := os.ReadFile(cmp.Or(copies[path], path))
		check(t, err)
		if strings.Count(string(source), e.old) != 1 {
			t.Fatalf("%s no longer has %q, once", e.file, e.old)
		}
		copies[path] = testbed.WriteFile(t, "copy.go", strings.Replace(string(source), e.old, e.new, 1))
	}
	text, err := json.Marshal(struct{ Replace map[string]string }{copies})
	check(t, err)
	return testbed.WriteFile(t, "overlay.json", string(text))
}
