package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func runAlone(t *testing.T, command string) testbed.Result {
	t.Helper()
	return testbed.Run(t, testbed.Command(t, strings.Fields(command)...), "")
}

func wantPrivate(t *testing.T, path string) {
	t.Helper()
	if info, err := os.Stat(path); err != nil || info.Mode() != 0o600 {
		t.Errorf("%s is %v, %v", path, info, err)
	}
}

// These are the steps of docs/security.md.
func TestTLSAndTokens(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "certs")
	in := func(command string) string { return strings.ReplaceAll(command, "DIR", dir) }
	wantFailure(t, runAlone(t, in("cert client reports --dir DIR")), "grainmill cert ca")
	for _, command := range []string{"ca", "node mill1 --host mill1.example", "client reports --valid-for 30d"} {
		var files certFiles
		result := runAlone(t, in("cert --dir DIR "+command))
		if err := json.Unmarshal([]byte(result.Stdout), &files); err != nil {
			t.Fatalf("%s gave %+v", command, result)
		}
		wantPrivate(t, files.Key)
		wantFailure(t, runAlone(t, in("cert --dir DIR "+command)), "never overwritten")
	}
	wantFailure(t, runAlone(t, in("cert --dir DIR client ../up")), "cannot be a name")
	wantFailure(t, runAlone(t, in("serve --data DIR/data --listen 0.0.0.0:0")), "not on loopback", "--tls-cert")

	adminToken := testbed.WriteFile(t, "secret", "\uFEFFa-secret-of-the-operator\r\n")
	s := session{testbed.Start(t, append(strings.Fields(in(
		"run --require-auth --tls-cert DIR/mill1.crt --tls-key DIR/mill1.key --tls-ca DIR/ca.crt --admin-token-file "+adminToken,
	)), testbed.DemoApp(t))...), t}
	if wantPrivate(t, s.TokenFile()); s.Token() != "a-secret-of-the-operator" {
		t.Errorf("the admin token is %q", s.Token())
	}
	admin := in(" --tls-ca DIR/ca.crt --token-file " + adminToken)
	s.fails("", "status --tls", "TLS with", "failed to verify certificate")
	s.fails("", in("status --tls-ca DIR/ca.crt"), "--token-file")

	s.fails("", "token create checkout --rights append"+admin, "all-apps")
	s.fails("", in("token create checkout --rights append --app demo --out DIR/ca.key")+admin, "never overwritten")
	s.fails("", in("token create checkout --rights append --app demo --out DIR/no/such")+admin, "no such file")
	if printed := s.Must("", strings.Fields(in("token create checkout --rights append --app demo --valid-for 1h --out DIR/checkout.token")+admin)...); strings.Contains(printed, "gm_") {
		t.Errorf("the secret was printed: %s", printed)
	}
	wantPrivate(t, in("DIR/checkout.token"))
	checkout := in(" --tls-ca DIR/ca.crt --token-file DIR/checkout.token")
	s.Must(`{"name":"a","n":2}`, strings.Fields("append demo adds"+checkout)...)
	s.fails("", "get demo counters a"+checkout, `needs the right "read"`)

	reports := in(" --tls-ca DIR/ca.crt --tls-cert DIR/reports.crt --tls-key DIR/reports.key")
	s.fails("", "wait demo"+reports, "has no rights")
	s.Must("", strings.Fields("token create reports --rights read --all-apps --certificate"+admin)...)
	s.prints("", "wait demo"+reports)
	s.prints("", "get demo counters a"+reports, "2")
	if list := s.Must("", strings.Fields("token list"+admin)...); strings.Count(list, `"name"`) != 2 || !strings.Contains(list, `"expires"`) {
		t.Errorf("the list is %s", list)
	}

	reader := s.Command("read", "demo", "adds", "--follow")
	reader.Env = append(reader.Env, strings.Fields(in("GRAINMILL_TLS_CA=DIR/ca.crt GRAINMILL_TLS_CERT=DIR/reports.crt GRAINMILL_TLS_KEY=DIR/reports.key"))...)
	following := testbed.Spawn(t, reader)
	following.AwaitOutput(`"payload"`)
	s.prints("", "token revoke reports"+admin)
	if following.Wait() != 1 || !strings.Contains(following.Stderr(), "revoked") {
		t.Errorf("the reader wrote %s", following.Stderr())
	}

	s.Stop()
	s.Restart("serve", "--admin-token-file", testbed.WriteFile(t, "secret", "the-operator's-next-secret"))
	s.fails("", "token list --token-file "+adminToken, "unknown")
	s.Must("", "token", "revoke", "checkout", "--token-file", s.TokenFile())
}

func TestVersion(t *testing.T) {
	var v version
	if err := json.Unmarshal([]byte(runAlone(t, "version").Stdout), &v); err != nil || v.Version == "" || v.Platform != runtime.GOOS+"/"+runtime.GOARCH {
		t.Errorf("the version is %+v, %v", v, err)
	}
}

func TestCompletion(t *testing.T) {
	s := start(t)
	for typed, want := range map[string]string{
		"status":                 "demo :4",
		"dead list":              "demo :4",
		"append demo":            "adds jobs notes sales :4",
		"append demo adds":       ":0", // files
		"deploy":                 ":0",
		"get demo":               "counters plain numbers blobs :4",
		"get missing":            ":4",
		"invoke demo counters":   ":4",
		"invoke demo counters a": "add work echo headers remember hold release hidden :4",
	} {
		// Completion gives up on a server that is slow, as on a loaded machine.
		testbed.Eventually(t, want+" after "+typed, func() bool {
			offered := s.Must("", append(strings.Fields("__complete "+typed), "")...)
			return strings.Join(strings.Fields(offered), " ") == want
		})
	}
}
