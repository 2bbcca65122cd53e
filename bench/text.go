package main

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tidwall/gjson"
)

// These are the interfaces that speak JSON or CSV: the command line and HTTP.

func init() {
	workloads["cli"] = func(b *bench) error { return b.timeFeatures(commandFeatures) }
	workloads["http"] = func(b *bench) error { return b.timeFeatures(httpFeatures) }
}

const (
	jsonRecord = `{"k":"%[1]d","name":"item %[1]d","price":%[1]d.5}` + "\n"
	csvRecord  = "%[1]d,item %[1]d,%[1]d.5\n"
)

func records(header, format string, count int) []byte {
	text := []byte(header)
	for i := range count {
		text = fmt.Appendf(text, format, i)
	}
	return text
}

func (b *bench) writeFile(name string, content []byte) (string, error) {
	path := filepath.Join(b.scratch, name)
	return path, os.WriteFile(path, content, 0o644)
}

// wantLines runs a command that prints a line for each item.
func (b *bench) wantLines(want int, args ...string) error {
	out, err := b.command(b.binary, args...)
	return cmp.Or(err, wantCount("lines", strings.Count(out, "\n"), want))
}

func appendFile(name, header, format string) func(*bench, *node, int) (func() error, error) {
	return func(b *bench, n *node, size int) (func() error, error) {
		path, err := b.writeFile(name, records(header, format, size))
		return thenWait(b, n, func() error {
			_, err := b.command(b.binary, "append", "bench", "events", path, "--server", n.addr)
			return err
		}), err
	}
}

// watchLines fills the counters, and returns once a watch has printed each.
func (b *bench) watchLines(n *node, watch io.Reader, keys int) error {
	filling, seen := make(chan error, 1), map[string]bool{}
	go func() { filling <- b.fill(n, "events", keys) }()
	for lines := bufio.NewScanner(watch); len(seen) < keys && lines.Scan(); {
		if bytes.Contains(lines.Bytes(), []byte(`"value":1`)) {
			seen[gjson.GetBytes(lines.Bytes(), "key").Str] = true
		}
	}
	return errors.Join(<-filling, wantCount("keys watched", len(seen), keys))
}

func scanned(b *bench, n *node, size int) error {
	return b.wantLines(size, "scan", "bench", "counters", "--server", n.addr)
}

var commandFeatures = []feature{
	{name: "append JSON Lines events", size: 50_000, check: counted, prepare: appendFile("in.jsonl", "", jsonRecord)},
	{name: "append CSV events", size: 50_000, check: counted, prepare: appendFile("in.csv", "k,name,price\n", csvRecord)},
	{name: "load grains", size: 50_000, check: scanned, prepare: func(b *bench, n *node, size int) (func() error, error) {
		path, err := b.writeFile("in.jsonl", records("", jsonRecord, size))
		return func() error {
			_, err := b.command(b.binary, "load", "bench", "counters", path, "--key-field", "k", "--server", n.addr)
			return err
		}, err
	}},
	{name: "scan grains", size: 50_000, prepare: filled(scanned)},
	{name: "read events", size: 50_000, prepare: filled(func(b *bench, n *node, size int) error {
		return b.wantLines(size, "read", "bench", "events", "--server", n.addr)
	})},
	{name: "watch changes", size: 50_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		cmd := exec.CommandContext(b.ctx, b.binary, "watch", "bench", "counters", "--server", n.addr)
		out, err := cmd.StdoutPipe()
		return func() error {
			defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }() // a watch has no end
			return b.watchLines(n, out, size)
		}, cmp.Or(err, cmd.Start())
	}},
	{name: "invoke commands", size: 10, check: counted, prepare: func(b *bench, n *node, size int) (func() error, error) {
		return repeat(size, func(int) error { return b.wantLines(1, "invoke", "bench", "counters", "k", "add", "--server", n.addr) }), nil
	}},
	{name: "simulate events", size: 20_000, prepare: func(b *bench, _ *node, size int) (func() error, error) {
		app, appErr := b.writeFile("simulated.yaml", fmt.Appendf(nil, windowApp, "k", "time(1 sec) select k, sum(v) as sum"))
		path, err := b.writeFile("in.jsonl", records("", `{"topic":"readings","time":%[1]d,"payload":{"k":"a","v":%[1]d}}`+"\n", size))
		return func() error { return b.wantLines(size, "simulate", app, path) }, errors.Join(appErr, err)
	}},
	{name: "simulate events with a plugin", size: 5000, prepare: func(b *bench, _ *node, size int) (func() error, error) {
		path, err := b.writeFile("in.jsonl", records("", `{"topic":"echoes","time":%[1]d,"key":"a","payload":%[1]d}`+"\n", size))
		return func() error { return b.wantLines(size, "simulate", benchApp, path) }, err
	}},
}

func (n *node) request(method, path string, body []byte) ([]byte, error) {
	request, err := http.NewRequest(method, "http://"+n.httpAddr+"/v1/apps/bench"+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s %s: %s: %s", method, path, response.Status, answer)
	}
	return answer, err
}

func posted(path string, perRequest int) func(*bench, *node, int) (func() error, error) {
	return func(b *bench, n *node, size int) (func() error, error) {
		body := records("", jsonRecord, perRequest)
		return thenWait(b, n, repeat(size/perRequest, func(int) error {
			_, err := n.request(http.MethodPost, path, body)
			return err
		})), nil
	}
}

var httpFeatures = []feature{
	{name: "HTTP events in thousands", size: 100_000, check: counted, prepare: posted("/topics/events/events", 1000)},
	{name: "HTTP single appends", size: 500, check: counted, prepare: posted("/topics/events/events", 1)},
	{name: "HTTP single calls", size: 500, check: counted, prepare: posted("/tables/counters/grains/k/actions/add", 1)},
	{name: "HTTP single gets", size: 1000, prepare: filled(func(_ *bench, n *node, size int) error {
		return repeat(size, func(i int) error {
			answer, err := n.request(http.MethodGet, fmt.Sprint("/tables/counters/grains/", i), nil)
			return cmp.Or(err, wantCount("values of 1", bytes.Count(answer, []byte(`"value":1}`)), 1))
		})()
	})},
	{name: "HTTP scanned grains", size: 50_000, prepare: filled(func(_ *bench, n *node, size int) error {
		found := 0
		for query := ""; ; {
			page, err := n.request(http.MethodGet, "/tables/counters/grains"+query, nil)
			found += bytes.Count(page, []byte(`"value":1}`))
			next := gjson.GetBytes(page, "next").String()
			if query = "?from=" + next; err != nil || next == "" {
				return cmp.Or(err, wantCount("values of 1", found, size))
			}
		}
	})},
	{name: "HTTP watched changes", size: 50_000, prepare: func(b *bench, n *node, size int) (func() error, error) {
		response, err := http.Get("http://" + n.httpAddr + "/v1/apps/bench/tables/counters/changes")
		return func() error { return errors.Join(b.watchLines(n, response.Body, size), response.Body.Close()) }, err
	}},
	{name: "HTTP read events", size: 50_000, prepare: filled(func(_ *bench, n *node, size int) error {
		answer, err := n.request(http.MethodGet, "/topics/events/events", nil)
		return cmp.Or(err, wantCount("lines", bytes.Count(answer, []byte("\n")), size))
	})},
}
