package backup_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/samples/bank/actions"
)

func TestMain(m *testing.M) { testbed.Main(m) }

const opening = 1_000_000

var check = testbed.Check

// sample returns a sample's app.yaml with its plugin built, after replacing each old text with a new one.
func sample(t *testing.T, name string, oldNew ...string) string {
	source, err := os.ReadFile(filepath.Join("../../samples", name, "app.yaml"))
	check(t, err)
	plugin := testbed.Build(t, "../../samples/"+name+"/plugin")
	return testbed.WriteFile(t, "app.yaml", strings.NewReplacer(append(oldNew, "./plugin", strconv.Quote(plugin))...).Replace(string(source)))
}

// offline runs a command that needs no server, and decodes what it prints.
func offline[T any](t *testing.T, args ...string) (printed T) {
	t.Helper()
	result := testbed.Run(t, testbed.Command(t, args...), "")
	if result.Code != 0 {
		t.Fatalf("grainmill %s: %s", args, result.Stderr)
	}
	check(t, json.Unmarshal([]byte(result.Stdout), &printed))
	return printed
}

func refused(t *testing.T, reason string, args ...string) {
	t.Helper()
	if result := testbed.Run(t, testbed.Command(t, args...), ""); result.Code == 0 || !strings.Contains(result.Stderr, reason) {
		t.Errorf("grainmill %s exited with %d, and does not say %q: %s", args, result.Code, reason, result.Stderr)
	}
}

func newDir(t testing.TB) string { return filepath.Join(t.TempDir(), "data") }

// serve starts a lone server on a directory.
func serve(t *testing.T, dir string) *testbed.Server {
	s := testbed.NewCluster(t, nil).NewNode().Server
	s.Data = dir
	s.Restart()
	return s
}

// contents returns every file under a directory.
func contents(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		files[path] = string(content)
		return err
	}))
	return files
}

func invoke(t *testing.T, c *client.Client, account, action string, payload client.Value) {
	t.Helper()
	_, err := c.Table("bank", "accounts").Invoke(testbed.Context(t), account, action, payload)
	check(t, err)
}

func openAccounts(t *testing.T, c *client.Client, names ...string) {
	for _, name := range names {
		invoke(t, c, name, "open", client.Value{})
		invoke(t, c, name, "deposit", client.Int(opening))
	}
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint(i))
	}
	return names
}

// money waits until the bank is at rest, and returns the sum of its accounts.
func money(t *testing.T, c *client.Client) (total actions.Account) {
	t.Helper()
	check(t, c.Wait(testbed.Context(t), "bank"))
	for grain, err := range c.Table("bank", "accounts").Scan(testbed.Context(t), client.Range{}) {
		var a actions.Account
		check(t, errors.Join(err, grain.Value.Decode(&a)))
		total.Balance, total.Held = total.Balance+a.Balance, total.Held+a.Held
	}
	return total
}
