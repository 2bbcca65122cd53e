package query_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/grainmill/grainmill/internal/appfile"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/query"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/virtual"
	"github.com/grainmill/grainmill/internal/wire"
)

// bed is the real engine on a virtual clock and a filesystem that can lose power. It waits for the app only
// when a test looks at it, so queries mostly work through a backlog.
type bed struct {
	t testing.TB
	*virtual.Node
	fs *vfs.MemFS
}

var check = testbed.Check

// appWith returns an app whose topic "in" has these settings.
func appWith(topic, actions string) string {
	return "app_name: test\ntopics: [{topic_name: in, " + topic + "}]\ntables:\n- table_name: t\n  action_handlers:\n  - type: window\n    actions:\n" + actions
}

func action(name, partitionBy, text string) string {
	return fmt.Sprintf("    - {action_name: %s, partition_by: %s, query: %q}\n", name, partitionBy, text)
}

func start(t testing.TB, yaml string) *bed { return startFile(t, "app.yaml", yaml) }

func startFile(t testing.TB, name, source string) *bed { return startOn(t, 1, name, source) }

func startOn(t testing.TB, shards uint32, name, source string) *bed {
	t.Helper()
	b := &bed{t: t, fs: vfs.NewCrashableMem()}
	var err error
	b.Node, err = virtual.Open(virtual.Config{FS: b.fs, Shards: shards})
	check(t, err)
	t.Cleanup(func() { check(t, b.Close()) })
	check(t, b.deploy(name, source))
	return b
}

func (b *bed) deploy(name, source string, drop ...string) error {
	a, err := appfile.Parse(name, []byte(source))
	if err == nil {
		err = b.Deploy(b.t.Context(), engine.Deployment{App: a, Drop: drop})
	}
	return err
}

// startDrawn runs a third of its apps on several shards.
func startDrawn(t testing.TB, random *rand.Rand, yaml string) *bed {
	return startOn(t, []uint32{1, 1, 3}[random.IntN(3)], "app.yaml", yaml)
}

// crash cuts the power while the app is at work, and starts again from what the disk kept.
func (b *bed) crash() {
	b.flush()
	b.fs = b.fs.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: 50, RNG: rand.New(rand.NewPCG(uint64(b.Now()), 0))})
	check(b.t, b.Restart(b.fs))
}

func (b *bed) append(topic string, payloads ...string) {
	for _, payload := range payloads {
		b.appendEvent(topic, wire.Event{Payload: value.FromValidJSON(payload)})
	}
}

func (b *bed) appendEvent(topic string, e wire.Event) { check(b.t, b.Add(b.t.Context(), topic, &e)) }

func (b *bed) flush() { check(b.t, b.Flush(b.t.Context())) }

func (b *bed) advance(to int64) { check(b.t, b.Jump(b.t.Context(), to)) }

func (b *bed) settle() *engine.Status {
	b.t.Helper()
	status, err := b.Settle(b.t.Context())
	if check(b.t, err); status.BlockedCount > 0 {
		b.t.Fatalf("blocked: %+v", status.Blocked)
	}
	return status
}

type row struct {
	At, Time int64
	Key      string
	Expired  bool
	Payload  string
	Headers  wire.Headers
}

func (b *bed) rows(topic string) (rows []row) {
	b.t.Helper()
	b.settle()
	check(b.t, b.Read(b.t.Context(), b.App.Name, topic, engine.Start{}, false, func(page engine.EventPage) error {
		for _, e := range page.Events {
			rows = append(rows, row{e.At, e.Time, strings.Clone(e.Key), e.Expired, e.Payload.String(), wire.Headers(strings.Clone(string(e.Headers)))})
		}
		return nil
	}))
	return rows
}

// want checks the payloads in a topic.
func (b *bed) want(topic string, payloads ...string) {
	b.t.Helper()
	var got []string
	for _, r := range b.rows(topic) {
		got = append(got, r.Payload)
	}
	if got, want := strings.Join(got, " "), strings.Join(payloads, " "); got != want {
		b.t.Fatalf("%s:\n got %s\nwant %s", topic, got, want)
	}
}

func (b *bed) find(s engine.Search) (found []query.Found, err error) {
	b.settle()
	s.App = b.App.Name
	err = b.Find(b.t.Context(), s, func(page engine.FoundPage) error {
		found = append(found, page.Events...)
		return nil
	})
	return found, err
}

func (b *bed) dead() (causes []string) {
	b.settle()
	page, err := b.DeadLetters(b.t.Context(), b.App.Name, "", 0)
	check(b.t, err)
	for _, letter := range page.Letters {
		causes = append(causes, letter.Error)
	}
	return causes
}
