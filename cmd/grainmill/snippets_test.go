package main

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

// goPrelude declares what the manual's snippets take for granted.
const goPrelude = `package snippet

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/handler"
	"github.com/grainmill/grainmill/handler/handlertest"
	"github.com/grainmill/grainmill/server"
)

type visit struct{ Page string }

var (
	ctx      context.Context
	g        *handler.Grain
	actions  handler.Actions
	token    string
	withdraw func(*handler.Grain, handler.Message) error
)
`

// The snippets are type-checked against one build of the packages. Only a whole program must use all that it declares.
func TestGoInTheManualCompiles(t *testing.T) {
	t.Parallel()
	files, exports := token.NewFileSet(), map[string]string{}
	listed := testbed.Run(t, exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}",
		"testing", checkout+"/client", checkout+"/handler/...", checkout+"/server"), "")
	if listed.Code != 0 {
		t.Fatal(listed.Stderr)
	}
	for line := range strings.Lines(listed.Stdout) {
		path, export, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = export
	}
	packages := importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	for _, b := range examples(t, "go") {
		source, whole := b.text, strings.HasPrefix(b.text, "package ")
		if !whole {
			if !strings.HasPrefix(source, "func ") {
				source = "func _() {\n" + source + "}"
			}
			source = goPrelude + source
		}
		report := func(err error) {
			if whole || !strings.Contains(err.Error(), "and not used") {
				t.Errorf("%v, in\n%s", err, b.text)
			}
		}
		file, err := parser.ParseFile(files, b.page, source, 0)
		if err != nil {
			report(err)
			continue
		}
		_, _ = (&types.Config{Importer: packages, Error: report}).Check("snippet", files, []*ast.File{file}, nil) // report gets each error
	}
}

const yamlSink = `app_name: a
topics: [{topic_name: t, schema: "shop string, extra string"}]
sinks:
  - sink_name: s
    type: grpc
    topic_name: t
    url: grpc://127.0.0.1:8888
    %s`

// appsAround returns whole apps that hold a piece of app.yaml, which it knows by its first key.
func appsAround(t *testing.T, piece string) (apps []string) {
	switch key, _, _ := strings.Cut(piece, ":"); key {
	case "app_name":
		return []string{piece}
	case "config":
		const table = "app_name: a\ntables:\n- table_name: t\n  action_handlers:\n  - actions: [{action_name: a}]\n"
		return []string{table + strings.ReplaceAll("\n"+piece, "\n", "\n    ")}
	case "headers", "tls": // each line is one way to write it
		for line := range strings.Lines(piece) {
			apps = append(apps, fmt.Sprintf(yamlSink, line))
		}
		return apps
	case "protos":
		till := testbed.WriteFile(t, "till.proto", `syntax = "proto3"; package shop; message Sale {} service Till { rpc Ring(Sale) returns (Sale); }`)
		return []string{"app_name: a\n" + strings.ReplaceAll(piece, "protos/till.proto", till)}
	default:
		return []string{"app_name: a\n" + piece}
	}
}

func TestYAMLInTheManualPassesCheck(t *testing.T) {
	t.Parallel()
	for _, b := range examples(t, "yaml") {
		for _, app := range appsAround(t, b.text) {
			if result := testbed.Run(t, testbed.Command(t, "check", testbed.WriteFile(t, "app.yaml", app)), ""); result.Code != 0 {
				t.Errorf("%s:\n%s\n%s", b.page, app, result.Stderr)
			}
		}
	}
}
