package main_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/trial"
)

// localPorts returns the addresses that three nodes have with a --port.
func localPorts(first int) (addrs []string) {
	for i := range 9 {
		addrs = append(addrs, fmt.Sprint("127.0.0.1:", first+i/3*trial.PortStep+i%3))
	}
	return addrs
}

func isTaken(addr string) bool {
	port, err := net.Listen("tcp", addr)
	if err == nil {
		port.Close()
	}
	return err != nil
}

// freeLocalPort keeps below testbed.FreeAddr, which could hand out one of the further ports.
func freeLocalPort() int {
	first := 10100 + os.Getpid()%500*3
	for slices.ContainsFunc(localPorts(first), isTaken) {
		first += 3
	}
	return first
}

func startLocal(t *testing.T, args ...string) (*testbed.Process, []trial.Node) {
	t.Helper()
	p := testbed.Spawn(t, testbed.Command(t, append([]string{"cluster", "local"}, args...)...))
	p.AwaitOutput("the cluster is ready")
	p.AwaitOutput(`"node":3`)
	var nodes []trial.Node
	for line := range strings.Lines(p.Stdout()) {
		nodes = append(nodes, trial.Node{})
		if err := json.Unmarshal([]byte(line), &nodes[len(nodes)-1]); err != nil {
			t.Fatal(err)
		}
	}
	return p, nodes
}

const relayApp = `app_name: relay
topics: [{topic_name: readings, key_name: id}]
sources: [{source_name: inlet, type: http, url: "http://%s/readings", topic_name: readings}]
sinks: [{sink_name: outlet, type: log, topic_name: readings}]
`

func TestLocalCluster(t *testing.T) {
	t.Parallel()
	port, source, data := freeLocalPort(), testbed.FreeAddr(t), filepath.Join(t.TempDir(), "a cluster")
	app := testbed.WriteFile(t, "app.yaml", fmt.Sprintf(relayApp, source))
	run := func(args ...string) testbed.Result { return testbed.Run(t, testbed.Command(t, args...), "") }
	refused := func(text string, args ...string) {
		t.Helper()
		if result := run(args...); result.Code != 1 || !strings.Contains(result.Stderr, text) {
			t.Fatalf("%q gave %+v, want a failure with %q", args, result, text)
		}
	}
	local, nodes := startLocal(t, app, "--data", data, "--port", strconv.Itoa(port), "--shards", "4")
	at := func(n trial.Node, args ...string) []string {
		return append(args, "--server", n.GRPC, "--token-file", filepath.Join(data, "admin.token"))
	}
	sent := 0
	post := func() { // keys of every shard go in at the source, and come out at the sink
		for range 12 {
			sent++
			testbed.Eventually(t, "the source to answer", func() bool {
				request, _ := http.NewRequest(http.MethodPost, "http://"+source+"/readings", strings.NewReader(fmt.Sprintf(`{"id":"key-%d-end"}`, sent)))
				request.Header.Set("Idempotency-Key", fmt.Sprint(sent))
				response, err := http.DefaultClient.Do(request)
				return err == nil && response.Body.Close() == nil && response.StatusCode < 300
			})
			local.AwaitOutput(fmt.Sprintf("key-%d-end", sent))
		}
	}
	quiet := func(nodes []trial.Node) {
		t.Helper()
		for _, n := range nodes {
			if result := run(at(n, "status", "relay")...); result.Code != 0 || strings.Contains(result.Stdout, "problems") {
				t.Fatalf("node %d has the status %+v", n.Number, result)
			}
		}
		if strings.Contains(local.Stderr(), "does not listen") {
			t.Fatal("a node complains of the source's port")
		}
	}
	post()
	if result := run(at(nodes[1], "deploy", app)...); result.Code != 0 {
		t.Fatalf("a node that lacks the source's port refuses a deploy: %s", result.Stderr)
	}
	quiet(nodes)
	other, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	refused("free the port", at(nodes[1], "deploy", testbed.WriteFile(t, "app.yaml", fmt.Sprintf(relayApp, other.Addr())))...)
	refused("node 1 did not start", "cluster", "local", "--data", data)

	// The first node took the first deploy, and with it the port.
	if err := syscall.Kill(nodes[0].PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	local.AwaitOutput("node 1 has ended (signal: killed). To start it again:\n  grainmill serve --data '" + nodes[0].Data + "'")
	post()
	quiet(nodes[1:])

	if err := syscall.Kill(nodes[1].PID, syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	if local.Signal(os.Interrupt); local.Wait() != 0 {
		t.Fatal("Ctrl-C is a failure")
	}
	for _, n := range nodes {
		if err := syscall.Kill(n.PID, 0); !errors.Is(err, syscall.ESRCH) {
			t.Fatalf("node %d is left: %v", n.Number, err)
		}
	}

	refused("has 3 nodes", "cluster", "local", "--data", data, "--nodes", "2")
	refused("leave out --port", "cluster", "local", "--data", data, "--port", strconv.Itoa(port+3))
	local, nodes = startLocal(t, "--data", data)
	post()
	if events := strings.Count(run(at(nodes[0], "read", "relay", "readings")...).Stdout, "\n"); events != sent {
		t.Fatalf("the topic has %d events, want %d", events, sent)
	}
	quiet(nodes)

	// A node that is removed while it is down neither holds up the next start nor is listed.
	if err := syscall.Kill(nodes[0].PID, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if result := run(at(nodes[1], "cluster", "remove", nodes[0].GRPC)...); result.Code != 0 {
		t.Fatalf("a dead node is not removed: %s", result.Stderr)
	}
	local.Signal(os.Interrupt)
	local.Wait()
	local, nodes = startLocal(t, "--data", data)
	if len(nodes) != 2 || nodes[0].Number != 2 || strings.Contains(local.Stderr(), "has not settled") {
		t.Fatalf("it lists %+v, and says %s", nodes, local.Stderr())
	}
	local.Kill()
	testbed.Eventually(t, "the nodes to follow their parent", func() bool { return !slices.ContainsFunc(append(localPorts(port), source), isTaken) })
	testbed.Eventually(t, "the nodes to close their files", func() bool { return os.RemoveAll(data) == nil })
}
