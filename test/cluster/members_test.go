package cluster

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

func wantSpread(t *testing.T, status client.Cluster, holds, leads []int) {
	t.Helper()
	var held, led []int
	for _, n := range status.Nodes {
		held, led = append(held, n.Holds), append(led, n.Leads)
	}
	slices.Sort(held)
	if slices.Sort(led); !slices.Equal(held, holds) || !slices.Equal(led, leads) {
		t.Errorf("the nodes hold %v and lead %v, want %v and %v", held, led, holds, leads)
	}
}

func TestLoneServerBecomesACluster(t *testing.T) {
	t.Parallel()
	lone := testbed.Start(t, "serve", "--shards", "2")
	deploy(t, lone.Client())
	count(t, lone.Client(), 1)
	lone.Stop()

	c := testbed.NewCluster(t, nil)
	first := c.NewNode()
	first.Data = lone.Data
	first.Restart()
	c.Add()
	c.Add()
	if status := c.Settle(); len(status.Shards) != 2 || len(status.Shards[0].Replicas) != 3 || len(status.Shards[1].Replicas) != 3 {
		t.Fatalf("the cluster is %+v", status)
	}
	if log := first.Stderr(); strings.Contains(log, "cannot reach a replica") {
		t.Errorf("nodes that joined were reported as unreachable:\n%s", log)
	}
	first.Kill()
	count(t, c.Client(), 2)
}

func TestShardsSpreadAsNodesComeAndGo(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3)
	deploy(t, c.Client())
	count(t, c.Client(), 1)
	stop := keepCounting(t, c.Nodes[2].Client())
	wantSpread(t, c.Settle(), []int{8, 8, 8}, []int{2, 3, 3})
	c.Add()
	c.Add()
	wantSpread(t, c.Settle(), []int{4, 5, 5, 5, 5}, []int{1, 1, 2, 2, 2})

	asked := c.Nodes[0]
	remove(c, asked, asked.Addr)
	if asked.Wait() != 0 {
		t.Error("the node that removed itself has failed")
	}
	wantSpread(t, c.Settle(), []int{6, 6, 6, 6}, []int{2, 2, 2, 2})
	refused(t, asked.Data, "has been removed", "--peer", asked.PeerAddr)

	other := c.Nodes[3]
	remove(c, c.Nodes[1], other.ID)
	if other.Wait() != 0 {
		t.Error("the node that was removed has failed")
	}
	wantSpread(t, c.Settle(), []int{8, 8, 8}, []int{2, 3, 3})
	stop()
	count(t, c.Client(), 2)
}

func TestDeadNodeIsReplaced(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "3")
	deploy(t, c.Client())
	count(t, c.Client(), 1)
	dead := c.Nodes[0]
	dead.Kill()
	c.Add()
	remove(c, c.Nodes[1], dead.PeerAddr)
	wantSpread(t, c.Settle(), []int{3, 3, 3}, []int{1, 1, 1})

	// It knows nothing of its removal, and the others remember that across a restart.
	for _, n := range c.Running() {
		n.Stop()
		n.Restart()
	}
	back := testbed.Spawn(t, testbed.Command(t, "serve", "--data", dead.Data, "--listen", dead.Addr, "--http", dead.HTTPAddr, "--peer", dead.PeerAddr))
	back.AwaitOutput("has been removed")
	back.Wait()
	refused(t, dead.Data, "has been removed", "--peer", dead.PeerAddr)

	c.Nodes[1].Kill()
	count(t, c.Client(), 2)
}

func TestClusterShrinksToOne(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "2")
	deploy(t, c.Client())
	count(t, c.Client(), 1)
	last := c.Nodes[2]
	for _, n := range c.Nodes[:2] {
		remove(c, last, n.ID)
		n.Wait()
	}
	if result := last.Run("", "cluster", "remove", last.ID, "--token-file", c.TokenFile()); result.Code == 0 {
		t.Error("the last node has been removed")
	}
	last.Stop()
	last.Flags = []string{"--join", c.Nodes[0].Addr} // as it was first started
	last.Restart()
	count(t, last.Client(), 2)
	last.Stop()
	last.Server.Restart("serve")
	count(t, last.Client(), 3)
}

// A shard's leader may still be waiting for one new replica when the shard is given to another.
func TestNodesJoinAllAtOnce(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 1)
	var joiners []*testbed.Process
	for range 5 {
		joiners = append(joiners, testbed.Spawn(t, testbed.Command(t, "serve", "--data", t.TempDir(), "--listen", "127.0.0.1:0",
			"--http", "127.0.0.1:0", "--peer", "127.0.0.1:0", "--join", c.Addrs(), "--token-file", c.TokenFile())))
	}
	for _, p := range joiners {
		p.AwaitOutput("listening grpc=")
	}
	var status client.Cluster
	testbed.Eventually(t, "six nodes to settle", func() bool {
		status, _ = c.Nodes[0].Status(t.Context())
		return status.Settled() && len(status.Nodes) == 6
	})
	for _, n := range status.Nodes {
		if n.Holds != 4 {
			t.Errorf("a node holds %d shards", n.Holds)
		}
	}
}

func TestJoinPassesAMemberThatHangs(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "1")
	c.Nodes[0].Signal(syscall.SIGSTOP)
	c.Add()
	c.Nodes[0].Signal(syscall.SIGCONT)
	c.Settle()
}

func TestNodesChangeTheirAddresses(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "2")
	deploy(t, c.Client())
	move := func(nodes ...*testbed.Node) {
		for _, n := range nodes {
			n.Stop()
		}
		for _, n := range nodes {
			n.Addr, n.HTTPAddr, n.PeerAddr = testbed.FreeAddr(t), testbed.FreeAddr(t), testbed.FreeAddr(t)
			n.Restart()
		}
		for _, shown := range c.Settle().Nodes {
			if n := c.Node(shown.ID); shown.Peer != n.PeerAddr || shown.GRPC != n.Addr || shown.HTTP != n.HTTPAddr {
				t.Errorf("the status has %+v", shown)
			}
		}
	}
	move(c.Nodes[0])
	count(t, c.Client(), 1)
	move(c.Nodes[1], c.Nodes[2])
	c.Nodes[0].Kill()
	count(t, c.Client(), 2)
}

func TestWrongFlags(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 1, "--shards", "2")
	first, empty := c.Nodes[0], t.TempDir()
	join := []string{"--peer", "127.0.0.1:0", "--join", first.Addr}
	with := func(flags ...string) []string { return append(slices.Clone(join), flags...) }
	issued, err := first.Client().CreateToken(t.Context(), client.Token{Name: "ops", Rights: []client.Right{client.RightAdmin}, Apps: []string{client.AllApps}})
	check(t, err)

	refused(t, empty, "needs the cluster's admin token", join...)
	refused(t, empty, "token is unknown", with("--token-file", testbed.WriteFile(t, "token", "not-the-token-of-this-cluster"))...)
	refused(t, empty, "joins with the cluster's admin token", with("--token-file", testbed.WriteFile(t, "token", issued.Secret))...)
	refused(t, empty, "give --peer", "--join", first.Addr, "--token-file", c.TokenFile())
	refused(t, empty, "the cluster has 2 shards", with("--token-file", c.TokenFile(), "--shards", "3")...)
	for why, flags := range map[string][]string{"a server of its own": {"serve"}, "a cluster of its own": {"serve", "--peer", "127.0.0.1:0"}} {
		used := testbed.Start(t, flags...)
		used.Stop()
		refused(t, used.Data, why, with("--token-file", c.TokenFile())...)
	}
	if status := c.Settle(); len(status.Nodes) != 1 {
		t.Fatalf("a refused node has become a member: %+v", status)
	}

	second := c.NewNode()
	second.Data = empty
	second.Restart()
	c.Settle()
	second.Stop()
	refused(t, second.Data, "start it with --peer")
	refused(t, second.Data, "the cluster has 2 shards", "--peer", second.PeerAddr, "--shards", "3")
	second.Restart()
	c.Settle()
}
