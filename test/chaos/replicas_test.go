package chaos

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/grainmill/grainmill/internal/catalog"
	"github.com/grainmill/grainmill/internal/cluster"
	"github.com/grainmill/grainmill/internal/keys"
	"github.com/grainmill/grainmill/internal/ledger"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/testbed"
)

type replica interface {
	Barrier(context.Context) error
	Members() []shard.Member
	Status() shard.Status
	DB() *pebble.DB
}

// compareReplicas takes nodes that have stopped, each at another index. It runs their Raft groups with no
// apps, which brings the replicas to one index, and then compares every key.
func compareReplicas(t *testing.T, nodes []*testbed.Node) {
	groups := openReplicas(t, nodes)
	for _, id := range slices.Sorted(maps.Keys(groups)) {
		var members []replica
		var index uint64
		testbed.Eventually(t, fmt.Sprint("the replicas of group ", id, " to reach one index"), func() bool {
			for _, leader := range groups[id] {
				if members == nil && leader.Barrier(t.Context()) == nil {
					for _, m := range leader.Members() {
						members = append(members, groups[id][m.ID])
					}
				}
			}
			if members == nil {
				return false
			}
			index = members[0].Status().Applied
			return !slices.ContainsFunc(members, func(r replica) bool { return r.Status().Applied != index || r.Status().LastIndex != index })
		})
		if len(members) < 3 {
			t.Errorf("group %d has %d replicas", id, len(members))
		}
		first := digest(t, members[0].DB())
		for _, r := range members[1:] {
			if other := digest(t, r.DB()); !maps.Equal(first, other) {
				t.Errorf("the replicas differ: group %d at index %d has, by key space,\n%v and\n%v", id, index, first, other)
			}
		}
		t.Logf("compared %d replicas of group %d at index %d", len(members), id, index)
	}
}

func openReplicas(t *testing.T, nodes []*testbed.Node) map[uint32]map[shard.NodeID]replica {
	ports := map[shard.NodeID]net.Listener{}
	for _, n := range nodes {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		check(t, err)
		ports[shard.NodeID(n.ID)] = port
	}
	groups := map[uint32]map[shard.NodeID]replica{}
	for _, n := range nodes {
		host, err := shard.OpenHost(shard.Config{
			Dir: n.Data, Logger: slog.New(slog.DiscardHandler), ElectionTimeout: 400 * time.Millisecond,
			Network: &shard.Network{
				Listener: ports[shard.NodeID(n.ID)],
				Dial: func(ctx context.Context, id shard.NodeID) (net.Conn, error) {
					if port := ports[id]; port != nil {
						return new(net.Dialer).DialContext(ctx, "tcp", port.Addr().String())
					}
					return nil, fmt.Errorf("node %s has been removed", id)
				},
			},
		})
		check(t, err)
		t.Cleanup(func() { check(t, host.Close()) })
		held, err := host.Shards()
		check(t, err)
		for _, id := range held {
			if groups[id] == nil {
				groups[id] = map[shard.NodeID]replica{}
			}
			if id == cluster.Control {
				groups[id][host.ID()], err = shard.Open(host, id, &catalog.Machine{Changed: func() {}}, shard.Join)
			} else {
				groups[id][host.ID()], err = shard.Open(host, id, ledger.New(), shard.Join)
			}
			check(t, err)
		}
	}
	return groups
}

// digest hashes each key space but the shard package's own, whose index moves with every election.
func digest(t *testing.T, db *pebble.DB) map[string]string {
	sums := map[string]string{}
	check(t, keys.Walk(db, &pebble.IterOptions{LowerBound: []byte{1}}, func(key, value []byte) bool {
		sum := sha256.Sum256(slices.Concat(fmt.Append(nil, sums[string(key[:1])], len(key)), key, value))
		sums[string(key[:1])] = fmt.Sprintf("%x", sum[:8])
		return true
	}))
	return sums
}
