package backup_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/internal/archive"
	"github.com/grainmill/grainmill/internal/backup"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

const notesApp = `
app_name: notes
topics: [{topic_name: in}]
tables:
  - table_name: grains
    action_handlers:
      - name: Notes
        type: go
        actions:
          - {action_name: note, subscriptions: [{subscription_name: noting, topic_name: in}]}
          - {action_name: arm}
          - {action_name: ring}
          - {action_name: defer}
          - {action_name: release}
`

// notes is a server in this process, whose timers get no further until they are let.
type notes struct {
	*server.Server
	*client.Table
	c       *client.Client
	ringing atomic.Bool
}

func startNotes(t *testing.T, dir string) *notes {
	n := new(notes)
	var err error
	n.Server, err = server.Start(server.Config{
		Data: dir, Shards: 2, Listen: "127.0.0.1:0", HTTP: "127.0.0.1:0", AdminToken: adminToken, Logger: slog.New(slog.DiscardHandler),
		Actions: handler.Actions{
			"note": func(g *handler.Grain, m handler.Message) error {
				g.SetValue(handler.Text(m.ID.String()))
				return nil
			},
			"arm": func(g *handler.Grain, _ handler.Message) error {
				g.SetTimer("bell", g.Now().Add(time.Millisecond), "ring", handler.Value{})
				g.Reply(handler.Int(rand.Int64()))
				return nil
			},
			"ring": func(g *handler.Grain, _ handler.Message) error {
				if !n.ringing.Load() {
					return errors.New("not yet")
				}
				g.Send("grains", "rung", "note", handler.Value{})
				return nil
			},
			"defer": func(g *handler.Grain, _ handler.Message) error {
				g.SetValue(handler.Text(g.DeferReply()))
				return nil
			},
			"release": func(g *handler.Grain, m handler.Message) error {
				g.ReplyTo(g.Value().Text(), m.Payload)
				return nil
			},
		},
	})
	check(t, err)
	t.Cleanup(func() { check(t, n.Close()) })
	n.c = testbed.Dial(t, n.Addr(), client.WithToken(adminToken))
	n.Table = n.c.Table("notes", "grains")
	return n
}

func newNotes(t *testing.T) *notes {
	n := startNotes(t, newDir(t))
	_, err := n.DeploySource(testbed.Context(t), "app.yaml", []byte(notesApp))
	check(t, err)
	return n
}

const adminToken = "a-token-that-is-long-enough-for-the-tests"

// fill stores megabytes that do not compress.
func (n *notes) fill(t *testing.T, megabytes int) {
	for i := range megabytes {
		value := make([]byte, 1<<20)
		_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(value)
		check(t, n.Put(testbed.Context(t), fmt.Sprint("large ", i), client.Bytes(value)))
	}
}

func (n *notes) request(t *testing.T, ctx context.Context, method, path, key, body string) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, method, "http://"+n.HTTPAddr()+path, strings.NewReader(body))
	check(t, err)
	r.Header.Set("Authorization", "Bearer "+adminToken)
	r.Header.Set("Idempotency-Key", key)
	return http.DefaultClient.Do(r)
}

func (n *notes) answer(t *testing.T, method, path, key string) []byte {
	t.Helper()
	response, err := n.request(t, testbed.Context(t), method, path, key, "")
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return body
}

func (n *notes) await(t *testing.T, key string) (text string) {
	testbed.Eventually(t, "grain "+key, func() bool {
		v, err := n.Get(t.Context(), key)
		text = v.Text()
		return err == nil
	})
	return text
}

func restore(t *testing.T, file []byte, dir string) error {
	_, _, err := backup.Restore(t.Context(), bytes.NewReader(file), dir, func(_, _ int64) {})
	return err
}

func TestARestoreIsANewIncarnation(t *testing.T) {
	t.Parallel()
	const arm, wait = "/v1/apps/notes/tables/grains/grains/a/actions/arm", "/v1/apps/notes/tables/grains/grains/d/actions/defer"
	old := newNotes(t)
	armed := old.answer(t, "POST", arm, "once")
	old.answer(t, "POST", wait+"?timeout=100ms", "pending")
	old.await(t, "d")
	dir := newDir(t)
	check(t, restore(t, old.answer(t, "GET", "/v1/backup", ""), dir))

	var ids []string
	for _, n := range []*notes{old, startNotes(t, dir)} {
		n.ringing.Store(true)
		check(t, n.c.Topic("notes", "in").Append(testbed.Context(t), client.Event{Key: "event", Payload: client.Int(rand.Int64())}))
		ids = append(ids, n.await(t, "event"), n.await(t, "rung"))
		if again := n.answer(t, "POST", arm, "once"); !bytes.Equal(again, armed) {
			t.Errorf("a repeated call gives %s, and gave %s", again, armed)
		}
		_, err := n.Invoke(testbed.Context(t), "d", "release", client.Int(7))
		if reply := n.answer(t, "POST", wait, "pending"); err != nil || string(reply) != "7\n" {
			t.Errorf("the pending call gives %s, %v", reply, err)
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(ids)))) != 4 {
		t.Errorf("an id is used twice: %q", ids)
	}
}

func TestRestoreRefusesAndLeavesNothing(t *testing.T) {
	t.Parallel()
	n := newNotes(t)
	n.fill(t, 3)
	good, dir := n.answer(t, "GET", "/v1/backup", ""), newDir(t)
	r := rand.New(rand.NewPCG(1, 2))
	for range 10 {
		at, damaged := 20+r.IntN(len(good)-20), slices.Clone(good)
		damaged[at] ^= 1 << r.IntN(8)
		if err := restore(t, damaged, dir); !errors.Is(err, archive.ErrDamaged) {
			t.Errorf("damage at %d gives %v", at, err)
		}
		if err := restore(t, good[:at], dir); !errors.Is(err, archive.ErrCutOff) {
			t.Errorf("a cut at %d gives %v", at, err)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Fatal("the directory is left behind")
		}
	}

	var newer bytes.Buffer
	_, err := archive.NewWriter(&newer, archive.Header{DataFormat: 1000, Shards: 1})
	check(t, err)
	refused(t, "use a newer one", "restore", testbed.WriteFile(t, "newer", newer.String()), "--data", dir)
	refused(t, "not a Grainmill backup", "restore", testbed.WriteFile(t, "text", "hello"), "--data", dir)
	occupied := filepath.Dir(testbed.WriteFile(t, "mine", "keep"))
	refused(t, "is not empty", "restore", testbed.WriteFile(t, "good", string(good)), "--data", occupied)
	if files := contents(t, occupied); len(files) != 1 {
		t.Errorf("the directory now has %d files", len(files))
	}

	cmd := testbed.Command(t, "restore", "-", "--data", dir)
	in, err := cmd.StdinPipe()
	check(t, err)
	killed := testbed.Spawn(t, cmd)
	_, err = in.Write(good[:len(good)-1])
	check(t, err)
	killed.Kill()
	refused(t, "did not finish", "serve", "--data", dir, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")

	volume := t.TempDir()
	check(t, os.Mkdir(filepath.Join(volume, "lost+found"), 0o700))
	check(t, restore(t, good, volume))
	want, wantErr := n.Get(t.Context(), "large 2")
	got, err := startNotes(t, volume).Get(t.Context(), "large 2")
	if check(t, errors.Join(wantErr, err)); !bytes.Equal(got.Bytes(), want.Bytes()) {
		t.Error("a value has changed")
	}
}

func TestAStalledBackupHoldsNothingUpAndReplacesNothing(t *testing.T) {
	t.Parallel()
	n := newNotes(t)
	n.fill(t, 48) // more than the buffers on the way hold
	response, err := n.request(t, testbed.Context(t), "GET", "/v1/backup", "", "")
	check(t, err)
	defer response.Body.Close()

	path, stopped := testbed.WriteFile(t, "backup", "the last good one"), false
	if _, err := n.c.BackupFile(testbed.Context(t), path, func(_, _ int64) {
		if !stopped {
			stopped = true
			check(t, n.Put(testbed.Context(t), "meanwhile", client.Int(1)))
			check(t, n.Close())
		}
	}); err == nil {
		t.Error("the backup outlived its server")
	}
	if files := contents(t, filepath.Dir(path)); len(files) != 1 || files[path] != "the last good one" {
		t.Errorf("there are %d files, and the old one has %d bytes", len(files), len(files[path]))
	}
	if _, err := io.Copy(io.Discard, response.Body); err == nil {
		t.Error("over HTTP, a backup that broke off looks whole")
	}
}
