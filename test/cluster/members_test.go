package cluster

import (
	"testing"

	"github.com/grainmill/grainmill/internal/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestRestart(t *testing.T) {
	c := testbed.StartCluster(t, 3)
	c.Nodes[0].Kill()
	c.Nodes[0].Restart()
	if status := c.Settle(); len(status.Nodes) != 3 {
		t.Fatal(status)
	}
}
