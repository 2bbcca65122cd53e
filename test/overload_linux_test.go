package test

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/api"
	"github.com/grainmill/grainmill/internal/testbed"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// The benchmark has the large forms of these.

func startFlooded(t *testing.T) *capped {
	c := startCapped(t)
	definition, err := os.ReadFile("../internal/testbed/flood/app.yaml")
	check(t, err)
	plugin := strconv.Quote(testbed.Build(t, "../internal/testbed/flood"))
	c.deploy(testbed.WriteFile(t, "app.yaml", strings.Replace(string(definition), "[.]", "["+plugin+"]", 1)))
	return c
}

func (c *capped) flood(topic string, events, keys, size int) {
	c.t.Helper()
	payload, to := client.Bytes(make([]byte, size)), c.client.Topic("flood", topic)
	for i := range events {
		check(c.t, to.AppendAsync(c.ctx, client.Event{Key: fmt.Sprint(topic, i%keys), Payload: payload}))
	}
	check(c.t, to.Flush(c.ctx))
}

func TestBacklogStaysOnDisk(t *testing.T) {
	t.Parallel()
	const mib = 768
	c := startFlooded(t)
	c.flood("chores", mib/2, 1, 1<<20)      // a hot key, which takes five a second
	c.flood("chores", mib/2<<6, 20, 16<<10) // and twenty that take a hundred
	c.works("demo")
	reply, err := c.client.Table("flood", "t").Invoke(c.ctx, "cold", "count", none)
	check(t, err)
	equal(t, "the reply of another key", reply.Int(), 1)
	c.peakUnder(mib)
}

func TestSendLoopsHoldUpNoOtherApp(t *testing.T) {
	t.Parallel()
	c := startFlooded(t)
	c.flood("loops", 1, 1, 0)
	c.flood("doubles", 1, 1, 256)
	testbed.Eventually(t, "the loops to run", func() bool {
		status, err := c.client.Status(c.ctx, "flood")
		check(t, err)
		return status.Counters["turns"] > 100_000 && status.Parked > 50_000
	})
	c.works("demo")
	check(t, c.client.Remove(c.ctx, "flood"))
	c.peakUnder(1024)
}

func TestClientsThatNeverReadCostLittle(t *testing.T) {
	t.Parallel()
	const clients, mib = 10, 48
	c := startCapped(t)
	large := client.Bytes(make([]byte, 256<<10))
	fill := func() {
		for i := range mib * 4 {
			check(t, c.client.Table("demo", "plain").Write(c.ctx, client.Put(fmt.Sprint(i), large)))
		}
	}
	fill()
	for range mib * 4 {
		check(t, c.client.Topic("demo", "notes").Append(c.ctx, client.Event{Payload: large}))
	}
	for range clients {
		watch, err := c.rpc.Watch(c.ctx, &pb.WatchRequest{App: "demo", Table: "plain"})
		check(t, err)
		_, err = watch.Recv() // the listing has begun
		check(t, err)
		_, err = c.rpc.Read(c.ctx, &pb.ReadRequest{App: "demo", Topic: "notes", Follow: true})
		check(t, err)
	}
	calls, err := c.rpc.InvokeStream(c.ctx)
	check(t, err)
	for tag := range uint64(mib) {
		request := &pb.InvokeRequest{App: "demo", Table: "counters", Action: "echo", Payload: api.EncodeValue(large)}
		check(t, calls.Send(&pb.InvokeStreamRequest{Calls: []*pb.InvokeStreamRequest_Call{{Tag: tag, Request: request}}}))
	}
	fill()
	c.works("demo")
	c.peakUnder(2 * clients * mib) // what the streams have yet to send
}
