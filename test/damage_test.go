package test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

// damages each spoil a file that is not empty.
var damages = map[string]func(content []byte) []byte{
	"garbled in the middle": func(b []byte) []byte { b[len(b)/2] ^= 0x55; return b },
	"cut short":             func(b []byte) []byte { return b[:len(b)/2] },
	"missing":               nil,
}

// contents reads all that the demo app holds.
func contents(t *testing.T, addr string) (string, error) {
	ctx, c := testbed.Context(t), testbed.Dial(t, addr, client.WithRetryFor(0))
	var all strings.Builder
	for event, err := range c.Topic("demo", "notes").Read(ctx, client.Oldest()) {
		if err != nil {
			return "", err
		}
		fmt.Fprintln(&all, event.Key, event.Payload)
	}
	for entry, err := range c.Table("demo", "plain").Scan(ctx, client.Range{}) {
		if err != nil {
			return "", err
		}
		fmt.Fprintln(&all, entry.Key, entry.Value)
	}
	reply, err := c.Table("demo", "counters").Invoke(ctx, "k", "echo", client.Text("the plugin runs"))
	return all.String() + reply.String(), err
}

// crashedServer leaves a directory with data in tables, in blob files and only in the write-ahead log.
func crashedServer(t *testing.T) (dir, held string) {
	s, rng := testbed.Start(t, "run", testbed.DemoApp(t), "--peer", "127.0.0.1:0", "--shards", "1"), rand.NewChaCha8([32]byte{})
	for round := range 2 {
		ctx, c := testbed.Context(t), s.Client()
		for i := range 20 {
			key := fmt.Sprint(round, "/", i)
			check(t, c.Topic("demo", "notes").Append(ctx, client.Event{Key: key, Payload: noise(rng, 4<<10)}))
			check(t, c.Table("demo", "plain").Write(ctx, client.Put(key, noise(rng, 1<<10))))
		}
		if round == 0 {
			s.Stop()
			s.Restart("serve", "--peer", "127.0.0.1:0")
		}
	}
	held, err := contents(t, s.Addr)
	check(t, err)
	s.Kill()
	return s.Data, held
}

// copyData links the large files, which are never changed in place.
func copyData(t *testing.T, from string) string {
	to := filepath.Join(t.TempDir(), "data")
	check(t, filepath.WalkDir(from, func(path string, entry fs.DirEntry, _ error) error {
		target := to + strings.TrimPrefix(path, from)
		if entry.IsDir() {
			return os.Mkdir(target, 0o700)
		}
		if filepath.Ext(path) == ".blob" || filepath.Base(filepath.Dir(path)) == "plugins" {
			return os.Link(path, target)
		}
		content, err := os.ReadFile(path)
		check(t, err)
		return os.WriteFile(target, content, 0o600)
	}))
	return to
}

var (
	// What any start makes anew, and the catalogue's files, which are as a shard's.
	untried   = regexp.MustCompile(`LOCK|OPTIONS|shard-\d{10}.*[^b]$`)
	listening = regexp.MustCompile(`listening grpc=(\S+)`)
)

// serves starts a server, and reports whether it serves. If it does, it must have all that it held, and if not it
// must name the directory.
func serves(t *testing.T, dir, held string) bool {
	p := testbed.Spawn(t, testbed.Command(t, "serve", "--data", dir, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--peer", "127.0.0.1:0"))
	defer p.Kill()
	testbed.Eventually(t, "a start or an end", func() bool { return p.Ended() || listening.MatchString(p.Stderr()) })
	if found := listening.FindStringSubmatch(p.Stderr()); found != nil {
		if got, err := contents(t, found[1]); err == nil {
			equal(t, "what the server holds", got, held)
			return true
		} else if strings.Contains(err.Error(), "is damaged") { // what is sound can still be read
			p.AwaitOutput(dir)
			return false
		}
	}
	if code := p.Wait(); code != 1 || !strings.Contains(p.Stderr(), dir) {
		t.Fatalf("the server ended with %d, and did not name the damage", code)
	}
	return false
}

func TestDamagedFilesAreReportedOrHarmless(t *testing.T) {
	t.Parallel()
	original, held := crashedServer(t)
	try := func(name string, damage func(t *testing.T, dir string)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := copyData(t, original)
			if damage(t, dir); !serves(t, dir, held) && strings.HasPrefix(name, "raft") {
				serves(t, dir, held) // the first start must not have wiped the traces
			}
		})
	}
	if !serves(t, copyData(t, original), held) {
		t.Fatal("an undamaged copy does not start")
	}
	for _, pattern := range []string{"raft", "shard-0", "shard-*[0-9]", "[rs]*[t0-9]", "plugins"} {
		try(pattern+" missing", func(t *testing.T, dir string) {
			paths, _ := filepath.Glob(filepath.Join(dir, pattern)) // the patterns are well formed
			for _, path := range paths {
				check(t, os.RemoveAll(path))
			}
		})
	}
	// Of each kind of file in each directory, the last is the one in use.
	kinds := map[string]string{}
	check(t, fs.WalkDir(os.DirFS(original), ".", func(path string, entry fs.DirEntry, err error) error {
		if !entry.IsDir() && !untried.MatchString(path) {
			kinds[filepath.Dir(path)+"/"+regexp.MustCompile(`[0-9a-f]{6,}`).ReplaceAllString(entry.Name(), "N")] = path
		}
		return err
	}))
	for kind, path := range kinds {
		content, err := os.ReadFile(filepath.Join(original, path))
		check(t, err)
		for how, damage := range damages {
			if damage == nil || len(content) > 0 {
				try(kind+" "+how, func(t *testing.T, dir string) {
					if check(t, os.Remove(filepath.Join(dir, path))); damage != nil {
						check(t, os.WriteFile(filepath.Join(dir, path), damage(slices.Clone(content)), 0o700)) //nolint:gosec // one is a plugin
					}
				})
			}
		}
	}
}
