// Package vector gives tests the recorded runs of Siddhi in its testdata.
package vector

import (
	"bytes"
	"cmp"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"
	"testing"
)

//go:embed testdata/vectors
var files embed.FS

// Case is a query over the stream S, with its input and the rows that Siddhi inserted into Out.
type Case struct {
	Name        string
	SiddhiQL    string
	Oracle      string
	PartitionBy string `json:"partition_by"`
	Order       string
	Input       []struct {
		TS   int64
		Data json.RawMessage
	}
	AdvanceTo    int64       `json:"advance_to"`
	OutputSchema [][2]string `json:"output_schema"`
	Output       []Row
}

// Row is an output row. At is the clock when it came out, and TS the time that it carries.
type Row struct {
	At, TS  int64
	Key     string
	Expired bool
	Data    json.RawMessage
}

// Load returns every case.
func Load(t *testing.T) (all []*Case) {
	names, _ := fs.Glob(files, "testdata/vectors/*.json")
	for _, name := range names {
		var cases []*Case
		text, _ := files.ReadFile(name)
		if err := json.Unmarshal(text, &cases); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		all = append(all, cases...)
	}
	if len(all) != 132 {
		t.Fatalf("there are %d cases", len(all))
	}
	return all
}

// Siddhi returns the case as a .siddhi file. Where Siddhi had to be run once for each key, it adds the partition.
func (c *Case) Siddhi() string {
	if c.Oracle == "direct" {
		return c.SiddhiQL
	}
	streams, query, _ := strings.Cut(c.SiddhiQL, "@info")
	return fmt.Sprintf("%s partition with (%s of S) begin @info%s end;", streams, c.PartitionBy, query)
}

// Compare fails the test unless got, in the order of publication, is the case's output.
func (c *Case) Compare(t *testing.T, got []Row) {
	t.Helper()
	slices.SortStableFunc(got, func(a, b Row) int { return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Key, b.Key)) })
	if len(got) != len(c.Output) {
		t.Errorf("got %d rows, want %d", len(got), len(c.Output))
	}
	for i, want := range c.Output[:min(len(got), len(c.Output))] {
		same := func(r Row) bool { return c.same(r, want) }
		if j := slices.IndexFunc(got[i:], same); j > 0 && c.Order == "any_within_instant" {
			got[i], got[i+j] = got[i+j], got[i]
		}
		if !same(got[i]) {
			t.Fatalf("%s\nrow %d:\n got %s\nwant %s", c.SiddhiQL, i, got[i], want)
		}
	}
}

func (r Row) String() string {
	return fmt.Sprintf("at %d, time %d, key %q, expired %t: %s", r.At, r.TS, r.Key, r.Expired, r.Data)
}

func (c *Case) same(a, b Row) bool {
	var x, y map[string]json.RawMessage
	if a.At != b.At || a.TS != b.TS || a.Key != b.Key || a.Expired != b.Expired ||
		json.Unmarshal(a.Data, &x) != nil || json.Unmarshal(b.Data, &y) != nil || len(x) != len(y) {
		return false
	}
	return !slices.ContainsFunc(c.OutputSchema, func(field [2]string) bool {
		got, want := x[field[0]], y[field[0]]
		return !bytes.Equal(got, want) && (field[1] != "double" && field[1] != "float" || !near(got, want))
	})
}

func near(got, want json.RawMessage) bool {
	x, errX := json.Number(got).Float64()
	y, errY := json.Number(want).Float64()
	return errX == nil && errY == nil && math.Abs(x-y) <= 1e-9*math.Abs(y)
}
