package cluster

import (
	"fmt"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestNodesCatchUpBySnapshotUnderLoad(t *testing.T) {
	t.Parallel()
	c := testbed.StartCluster(t, 3, "--shards", "1")
	deploy(t, c.Client())
	absent, through, ctx := c.Nodes[2], c.Nodes[0].Client(), testbed.Context(t)
	absent.Kill()
	for _, n := range c.Running() { // a leader keeps its log for a node that it has heard of lately
		n.Stop()
		n.Restart()
	}

	// The log keeps between 64 and 128 MiB for a node that is away. Few keys keep the state small.
	const keys, writes, size = 20, 150, 1 << 20
	value := func(i int) client.Value { return client.Text(fmt.Sprintf("%-8d", i) + strings.Repeat("x", size-64)) }
	for i := range writes {
		check(t, through.Table("demo", "plain").Put(ctx, fmt.Sprint(i%keys), value(i)))
	}
	stop := keepCounting(t, through)
	absent.Restart()
	c.Settle()
	fresh := c.Add()
	remove(c, c.Nodes[0], c.Nodes[1].ID)
	c.Nodes[1].Wait()
	c.Settle()
	for _, n := range []*testbed.Node{absent, fresh} {
		testbed.Eventually(t, "a snapshot for node "+n.ID, func() bool { return strings.Contains(n.Stderr(), "installed a snapshot") })
	}
	stop()

	c.Nodes[0].Kill() // the last that had the data first hand
	table := c.Client().Table("demo", "plain")
	for i := writes - keys; i < writes; i++ {
		if got, err := table.Get(ctx, fmt.Sprint(i%keys)); err != nil || got.Text() != value(i).Text() {
			t.Fatalf("write %d reads as %.8s: %v", i, got.Text(), err)
		}
	}
}
