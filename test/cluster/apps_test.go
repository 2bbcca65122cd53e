package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

// request uses HTTP, so that no SDK can pick another node.
func request(t *testing.T, n *testbed.Node, token, method, path, body string) (int, string) {
	t.Helper()
	r, err := http.NewRequestWithContext(testbed.Context(t), method, "http://"+n.HTTPAddr+path, strings.NewReader(body))
	check(t, err)
	r.Header.Set("Authorization", "Bearer "+token)
	r.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(r)
	check(t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(t, err)
	return response.StatusCode, string(answer)
}

// With one shard on four nodes, one leads, two follow and one holds nothing.
func TestAnyNodeTakesAnyRequest(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 4, "--shards", "1")
	deploy(t, c.Client())
	for i, n := range c.Nodes {
		for _, step := range [][4]string{
			{"POST", "topics/adds/events", `{"name":"a","N":1}`, `"accepted":1`},
			{"POST", "topics/jobs/events", `{"name":"b","Reject":"no thanks"}`, `"accepted":1`},
			{"POST", "wait?allow_dead=true", "", ""},
			{"POST", "tables/counters/grains/a/actions/add", `{"N":10}`, fmt.Sprint(11 * (i + 1))},
			{"GET", "tables/counters/grains/a", "", fmt.Sprint(`"value":`, 11*(i+1))},
			{"PUT", "tables/plain/grains/p", fmt.Sprint(100 + i), ""},
			{"GET", "tables/plain/grains", "", fmt.Sprint(100 + i)},
			{"GET", "topics/adds/events", "", `"N":1`},
			{"GET", "dead", "", "no thanks"},
			{"GET", "status", "", "adding"},
		} {
			if code, answer := request(t, n, c.Token(), step[0], "/v1/apps/demo/"+step[1], step[2]); code != http.StatusOK || !strings.Contains(answer, step[3]) {
				t.Errorf("node %d answers %q with %d %s", i, step, code, answer)
			}
		}
		changes := testbed.Spawn(t, n.Command("watch", "demo", "plain"))
		changes.AwaitOutput(fmt.Sprint(`"value":`, 100+i))
		n.Must("", "put", "demo", "plain", "p", "7")
		changes.AwaitOutput(`"value":7`)
		changes.Kill()
		if deployed, err := n.Client().Deploy(t.Context(), version(t, n.ID)); err != nil || deployed.Version != uint64(i+2) {
			t.Errorf("node %d deploys version %d: %v", i, deployed.Version, err)
		}
	}
}

func newToken(t *testing.T, c *client.Client, name string) string {
	t.Helper()
	token, err := c.CreateToken(testbed.Context(t), client.Token{Name: name, Rights: []client.Right{client.RightRead, client.RightInvoke}, Apps: []string{"demo"}})
	check(t, err)
	return token.Secret
}

func TestAppsAndTokensReachEveryNode(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "4", "--require-auth")
	revoked, absent := newToken(t, c.Client(), "revoked"), c.Nodes[2]
	absent.Kill()
	d := version(t, "")
	testbed.Eventually(t, "a catalogue with a leader", func() bool { return c.Client().RevokeToken(t.Context(), "revoked") == nil })
	_, err := c.Client().Deploy(testbed.Context(t), d)
	check(t, errors.Join(err, os.Remove(d.Binaries[0])))
	good := newToken(t, c.Client(), "good")
	absent.Restart()
	c.Add()
	for _, n := range c.Settle().Nodes {
		if n.Leads != 1 {
			t.Errorf("node %s leads %d shards, so its plugin may not be used", n.ID, n.Leads)
		}
	}
	count(t, testbed.Dial(t, c.Addrs(), client.WithToken(good)), 1)
	for i, n := range c.Nodes {
		for token, want := range map[string]int{good: http.StatusOK, revoked: http.StatusUnauthorized} {
			if code, answer := request(t, n, token, "GET", "/v1/apps/demo/tables/counters/grains/c0", ""); code != want {
				t.Errorf("node %d answers %d, want %d: %s", i, code, want, answer)
			}
		}
	}

	// A node that cannot know yet must not say that a token is bad, or clients would give up.
	for _, n := range c.Nodes {
		n.Kill()
	}
	absent.Restart()
	if code, answer := request(t, absent, good, "GET", "/v1/apps/demo/tables/counters/grains/c0", ""); code != http.StatusGatewayTimeout {
		t.Errorf("a node that is alone answers %d %s", code, answer)
	}
}

// Which node coordinates is not shown, so each is killed in turn, as the deploy gets to the nodes' plugins.
func TestDeployOutlivesItsCoordinator(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "3")
	deploy(t, c.Client())
	for i, victim := range c.Nodes {
		asked := c.Nodes[(i+1)%3]
		d, deployed, through := version(t, victim.ID), make(chan error, 1), asked.Client()
		plugins := victim.Children()
		go func() {
			_, err := through.Deploy(testbed.Context(t), d)
			deployed <- err
		}()
		testbed.Eventually(t, "the next version's plugin", func() bool { return fmt.Sprint(victim.Children()) != fmt.Sprint(plugins) })
		victim.Kill()
		if err := <-deployed; err != nil && !errors.Is(err, client.ErrUnavailable) {
			t.Fatal(err)
		}
		count(t, c.Client(), int64(i+1))
		victim.Restart()
		c.Settle()
	}
}

func TestDeploysThatAreInterruptedLeaveTheAppRunning(t *testing.T) {
	t.Parallel()
	through := testbed.StartCluster(t, 3, "--shards", "2").Client()
	deploy(t, through)
	stop, d, began := keepCounting(t, through), version(t, "b"), time.Now()
	_, err := through.Deploy(t.Context(), d)
	check(t, err)
	const tries = 10
	takes := time.Since(began)
	for try := range time.Duration(tries) {
		d.Source = fmt.Appendf(d.Source, "  - table_name: spare%d\n", try)
		ctx, cancel := context.WithTimeout(t.Context(), takes*try/tries)
		if _, err := through.Deploy(ctx, d); err != nil && !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
		cancel()
	}
	stop()
	count(t, through, 1)
}

// The end of one deploy drops the binary that it replaces, which another may have just found to be there.
func TestDeploysThatOverlapKeepTheirBinaries(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 2, "--shards", "3")
	through, first, slow := c.Nodes[0].Client(), version(t, ""), version(t, "")
	check(t, os.Chmod(slow.Binaries[0], 0o700))
	slow.Binaries[0] = testbed.WriteFile(t, "plugin", "#!/bin/sh\nsleep 1\nexec "+slow.Binaries[0]+"\n")
	deploy(t, through)
	deployed := make(chan error, 1)
	go func() {
		_, err := through.Deploy(testbed.Context(t), slow)
		deployed <- err
	}()
	testbed.Eventually(t, "the slow plugin", func() bool { return len(c.Nodes[0].Children()) > 1 || len(deployed) > 0 })
	_, err := c.Nodes[1].Client().Deploy(testbed.Context(t), first) // one node takes one deploy at a time
	check(t, errors.Join(err, <-deployed))
	late := c.Add()
	c.Settle()
	count(t, late.Client(), 1)
}
