package connector_test

import (
	"fmt"
	"net"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/server"
)

func TestConnectorsInACluster(t *testing.T) {
	t.Parallel()
	config := server.Config{Peer: testbed.FreeAddr(t), Shards: 4, AdminToken: "a-token-that-is-long-enough-for-a-test"}
	nodes := []*bed{start(t, config)}
	for range 2 {
		config.Peer, config.Join, config.Shards = testbed.FreeAddr(t), nodes[0].Addr(), 0
		nodes = append(nodes, start(t, config))
	}
	r, b := newReceivers(t), nodes[0]
	check(t, b.deploy(everySink+"- {sink_name: back, type: grpc-service-response, topic_name: responses, source_name: ask}\n"+
		"sources: [{source_name: ask, type: grpc-service, topic_name: t, timeout: 100s}]", r.addrs...))
	const each = 200
	for i, node := range nodes {
		messages := []string{event("bad", "stream.id", "t")}
		for _, payload := range numbered(i*each, (i+1)*each) {
			messages = append(messages, event(payload, "stream.id", "t"))
		}
		hasCode(t, dial(t, node.Addr()).fail(consume, messages...), codes.InvalidArgument, "1 of 201")
	}
	testbed.Eventually(t, "the lag", func() bool {
		return !slices.ContainsFunc(b.status().Subscriptions, func(s api.Subscription) bool { return s.Topic == "t" && s.Lag != 3*each })
	})
	if dead := b.dead(); len(dead) != 3 {
		t.Errorf("dead letters: %+v", dead)
	}
	testbed.Must(b.client.DropDead(b.ctx, "app", client.DeadSelection{All: true}))
	r.start(t)
	b.drain()
	for i, payload := range numbered(3*each, 3*each+12) { // through a call-out and back
		answer := testbed.Must(dial(t, nodes[i%3].Addr()).call(process, event(payload, "stream.id", "ask")))
		equal(t, []string{member(answer, "payload")}, fmt.Sprintf(`{"event":%s}`, payload))
	}
	r.check(b, 3*each+12)
}

func TestPortsFollowADeployOnAnotherNode(t *testing.T) {
	t.Parallel()
	config := server.Config{Peer: testbed.FreeAddr(t), Shards: 1, AdminToken: "a-token-that-is-long-enough-for-a-test"}
	first := start(t, config)
	config.Peer, config.Join = testbed.FreeAddr(t), first.Addr()
	second, addr := start(t, config), testbed.FreeAddr(t)
	const topics = "topics: [{topic_name: t}]\n"
	check(t, first.deploy(topics+"sources: [{source_name: in, type: http, url: 'http://%s/in', topic_name: t}]", addr))
	listens := func() bool { // it sends no request, which would make the node look for itself
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	}
	if !listens() {
		t.Fatal("the source does not listen")
	}
	check(t, second.deploy(topics))
	testbed.Eventually(t, "the port to close", func() bool { return !listens() })
}
