package limit_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/internal/limit"
)

// rows has each limit by the words that docs/limits.md gives it.
var rows = map[string]int{
	"a grain's or an event's key":                              limit.Key,
	"the name of a map, list, timer, metric or consumer":       limit.Name,
	"an idempotency key":                                       limit.ID,
	"a key in a map":                                           limit.MapKey,
	"a payload, a reply, a stored value or a record in a file": limit.Value,
	"levels of arrays and objects in JSON":                     limit.Depth,
	"the headers of an event":                                  limit.Headers,
	"one append, one write or one HTTP body":                   limit.Batch,
	"all that one turn writes, sends and publishes, with the grain's key counted for each entry written": limit.TurnEffects,
	"an app.yaml or a .siddhi file":                limit.AppFile,
	"a plugin's binary":                            limit.Plugin,
	"the text of a query or a filter":              limit.Query,
	"levels of brackets in a query":                limit.QueryDepth,
	"operators in a query":                         limit.QueryOperators,
	"requests in flight, for an app":               limit.AppInFlight,
	"requests in flight, for a node":               limit.NodeInFlight,
	"open streams, for an app":                     limit.AppStreams,
	"open streams, for a node":                     limit.NodeStreams,
	"blocked and slow grains of an app on a shard": limit.WaitingGrains,
	"at least": limit.LeastReserve,
	"at most":  limit.Reserve,
}

func TestTheDocsStateEveryLimit(t *testing.T) {
	page, err := os.ReadFile("../../docs/limits.md")
	if err != nil {
		t.Fatal(err)
	}
	units := map[string]int{"": 1, "bytes": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
	for what, want := range rows {
		_, rest, _ := strings.Cut(string(page), "\n| "+what+" | ")
		stated, _, _ := strings.Cut(rest, " |")
		number, unit, _ := strings.Cut(strings.ReplaceAll(stated, ",", ""), " ")
		if n, _ := strconv.Atoi(number); n*units[unit] != want {
			t.Errorf("%s: the docs say %q, and the limit is %d", what, stated, want)
		}
	}
	source, err := parser.ParseFile(token.NewFileSet(), "limit.go", nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	constants := 0
	for node := range ast.Preorder(source) {
		if spec, ok := node.(*ast.ValueSpec); ok {
			constants += len(spec.Names)
		}
	}
	if constants != len(rows) {
		t.Errorf("there are %d limits, and %d are checked", constants, len(rows))
	}
}

func TestQuotaIsSharedAmongApps(t *testing.T) {
	q := limit.Quota{PerApp: 10, InAll: 15}
	for i, step := range []struct {
		app      string
		n, spare int
		fits     bool
	}{{"a", 8, 3, false}, {"a", 8, 2, true}, {"a", 3, 0, false}, {"b", 8, 0, false}, {"b", 7, 0, true}, {"c", 1, 0, false}} {
		if q.Take(step.app, step.n, step.spare) != step.fits {
			t.Fatalf("step %d", i)
		}
	}
	if q.Give("a", 8); !q.Take("c", 8, 0) {
		t.Fatal("what was given back is not free")
	}
}
