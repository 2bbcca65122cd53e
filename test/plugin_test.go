package test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

// pluginApp runs testdata/plugin as a process.
func pluginApp(t *testing.T, config, settings string) string {
	definition := strings.Replace(oneTable(settings), "type: go", "type: go\n        config: {"+config+"}", 1)
	return fmt.Sprintf("plugins: [%q]%s", testbed.Build(t, "./testdata/plugin"), definition)
}

// crowd gives each of 200 well-behaved grains five events.
func (b *bed) crowd() {
	b.t.Helper()
	for i := range 1000 {
		check(b.t, b.topic("in").AppendAsync(b.ctx, client.Event{Key: fmt.Sprint("good", i%200)}))
	}
}

func TestMisbehavingTurnBlocksOnlyItsGrain(t *testing.T) {
	t.Parallel()
	for fault, want := range map[string]string{"loop": "past its timeout of 1s", "exit": "exit status 3", "stray": `no table "nowhere"`} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			b := start(t, pluginApp(t, "fixed: false", "timeout: 1s"), nil)
			b.crowd()
			for _, e := range eventsOf("guilty", texts("before "+fault+" after")...) {
				check(t, b.topic("in").AppendAsync(b.ctx, e))
			}
			b.crowd()
			blocked := b.settle().Blocked
			equal(t, "the blocked grains", show(blocked, func(g client.BlockedGrain) string { return g.Key }), "guilty")
			wantText(t, blocked[0].Error, want)
			equal(t, "the grains with all their events", strings.Count(b.grains("t"), "=10"), 200)
			wantText(t, b.grains("t"), "guilty=1")
			equal(t, "a call meanwhile", b.invoke("t", "good0", "on", none).Int(), 11)

			check(t, b.deploy(pluginApp(t, "fixed: true", "")))
			b.wait()
			wantText(t, b.grains("t"), "guilty=3")
		})
	}
}

// With one attempt each, any grain that was wrongly blamed would leave a dead letter.
func TestOnlyTurnsThatEndThePluginAreCharged(t *testing.T) {
	t.Parallel()
	b := start(t, pluginApp(t, "fixed: false", "max_attempts: 1"), nil)
	for i := range 3 {
		b.crowd()
		check(t, b.topic("in").AppendAsync(b.ctx, client.Event{Key: fmt.Sprint("good", 60*i), Payload: client.Text("exit")}))
	}
	b.crowd()
	equal(t, "the blocked grains", b.settle().BlockedCount, 0)
	equal(t, "the dead letters", show(b.dead(), func(l client.DeadLetter) string { return plain(l.Payload) }), "exit exit exit")
	equal(t, "the grains with all their events", strings.Count(b.grains("t"), "=20"), 200)

	_, err := b.table("t").Invoke(b.ctx, "good0", "on", client.Text("exit"))
	wantError(t, err, client.ErrFailed, "exit status 3")
	equal(t, "the next call", b.invoke("t", "good0", "on", none).Int(), 21)
}

func TestDeploysUnderLoadLoseAndDoubleNothing(t *testing.T) {
	t.Parallel()
	b := start(t, pluginApp(t, "version: 0", ""), nil)
	var (
		load          sync.WaitGroup
		done          atomic.Bool
		calls, crowds atomic.Int64
	)
	defer load.Wait()
	defer done.Store(true)
	load.Go(func() {
		for !done.Load() {
			if reply, err := b.table("t").Invoke(b.ctx, "called", "on", none); err != nil || reply.Int() != calls.Add(1) {
				t.Errorf("call %d gave %v, %v", calls.Load(), reply, err)
				return
			}
		}
	})
	load.Go(func() {
		for ; !done.Load(); crowds.Add(1) {
			var events []client.Event
			for i := range 200 {
				events = append(events, client.Event{Key: fmt.Sprint(i)})
			}
			if err := b.topic("in").Append(b.ctx, events...); err != nil {
				t.Error(err)
				return
			}
		}
	})
	for version := 1; version <= 5; version++ {
		callsBefore, crowdsBefore := calls.Load(), crowds.Load()
		testbed.Eventually(t, "more load", func() bool { return t.Failed() || calls.Load() > callsBefore && crowds.Load() > crowdsBefore })
		check(t, b.deploy(pluginApp(t, fmt.Sprint("version: ", version), "")))
		wantError(t, b.deploy(strings.Replace(pluginApp(t, "version: 0", ""), "table_name: t", "table_name: u", 1)), client.ErrRefused, "table t is gone")
	}
	done.Store(true)
	load.Wait()
	b.wait()
	for _, e := range testbed.Collect(t, b.table("t").Scan(b.ctx, client.Range{To: "called"})) {
		equal(t, "the count of "+e.Key, e.Value.Int(), crowds.Load())
	}
	equal(t, "the version", b.status().Version, 6)
}

func TestVersionThatDoesNotStartIsRefused(t *testing.T) {
	t.Parallel()
	b := start(t, pluginApp(t, "fixed: true", ""), nil)
	notAPlugin, err := exec.LookPath("true")
	check(t, err)
	for definition, want := range map[string]string{
		pluginApp(t, "initFails: true", ""):                      "no database",
		pluginApp(t, "initExits: true", ""):                      "exit status 4",
		pluginApp(t, "fixed: true", "method_name: lost"):         `"lost"`,
		pluginApp(t, `key: "${GRAINMILL_TEST_UNSET}"`, ""):       "GRAINMILL_TEST_UNSET",
		fmt.Sprintf("plugins: [%q]%s", notAPlugin, oneTable("")): "handler.Serve",
	} {
		wantError(t, b.deploy(definition), client.ErrRefused, want)
		b.invoke("t", "k", "on", client.Text("exit"))
	}
	equal(t, "the version and the grains", fmt.Sprint(b.status().Version, " ", b.grains("t")), "1 k=5")
}

func TestRestartRemovesThePluginFilesThatAKillLeft(t *testing.T) {
	t.Parallel()
	b := start(t, pluginApp(t, "fixed: true", ""), nil)
	dir := filepath.Join(b.config.Data, "plugins")
	files := func() string {
		entries, err := os.ReadDir(dir)
		check(t, err)
		return show(entries, os.DirEntry.Name)
	}
	check(t, os.WriteFile(filepath.Join(dir, "notes.txt"), nil, 0o600))
	wanted := files()
	b.close()
	for _, name := range []string{"new-123", strings.Repeat("ab", 32)} {
		check(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	b.open()
	equal(t, "a call", b.invoke("t", "k", "on", none).Int(), 1)
	testbed.Eventually(t, "only the running binary and the foreign file to remain", func() bool { return files() == wanted })

	check(t, b.deploy("topics: [{topic_name: in}, {topic_name: out}]", "t"))
	testbed.Eventually(t, "the ended version's binary to go", func() bool { return files() == "notes.txt" })
}
