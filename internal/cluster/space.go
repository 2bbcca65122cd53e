package cluster

import (
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/space"
)

// Disk returns the gauge of this node's disk.
func (n *Node) Disk() *space.Gauge { return n.host.Disk }

// Fullest returns the level of the fullest disk among the members that answer, and whose it is. What one node
// takes in, others have to store. A member that is leaving is let off, so that removing it is a remedy.
func (n *Node) Fullest() (level space.Level, node shard.NodeID) {
	level, node = n.host.Disk.Level(), n.self.ID
	if n.config.Peer == nil {
		return level, node
	}
	for _, m := range n.Catalog().Members {
		if theirs := n.Mesh.DiskOf(m.ID); theirs > level && !m.Leaving {
			level, node = theirs, m.ID
		}
	}
	return level, node
}
