package grainmill_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module = "github.com/grainmill/grainmill/"
	pebble = "github.com/cockroachdb/pebble/v2"
	raft   = "github.com/hashicorp/raft"
)

// listed returns a list that the go command has for each package, such as its Imports. The module's own
// packages are named by their directories.
func listed(t *testing.T, field string) map[string][]string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .`+field+` " "}}`, "./...").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		words := strings.Fields(line)
		packages[words[0]] = words[1:]
	}
	return packages
}

func TestImportsPointOneWay(t *testing.T) {
	deps := listed(t, "Deps")
	// What users build into a plugin or a client stays small. The test kit is the whole engine.
	heavy := []string{pebble, raft, "server", "grain", "topic", "table"}
	for name, banned := range map[string][]string{
		"grain":          {"server", "client"},
		"topic":          {"server", "grain", "table"},
		"table":          {"server", "grain", "topic"},
		"client":         heavy,
		"handler":        heavy,
		"handler/window": heavy,
		"internal/turn":  append(heavy, "handler"),
	} {
		if len(deps[name]) == 0 {
			t.Errorf("there is no package %s", name)
		}
		for _, dep := range deps[name] {
			if slices.Contains(banned, dep) {
				t.Errorf("%s depends on %s", name, dep)
			}
		}
	}
	for name := range deps {
		if strings.HasPrefix(name, "internal/") && slices.Contains(deps[name], "server") {
			t.Errorf("%s depends on server", name)
		}
	}
}

func TestOnlyShardImportsRaft(t *testing.T) {
	var importers []string
	for name, imports := range listed(t, "Imports") {
		if slices.Contains(imports, raft) {
			importers = append(importers, name)
		}
	}
	if !slices.Equal(importers, []string{"internal/shard"}) {
		t.Errorf("Raft is imported by %v", importers)
	}
}
