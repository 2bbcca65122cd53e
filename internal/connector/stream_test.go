package connector_test

import (
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/testbed"
)

func TestAStreamOutlivesAWrongNameAtItsStart(t *testing.T) {
	t.Parallel()
	b := run(t, "topics: [{topic_name: t}]")
	c := dial(t, b.Addr())
	s := c.open(consume).send(event("1", "stream.id", "later"))
	testbed.Eventually(t, "the warning", func() bool { return strings.Contains(b.log.String(), "no source takes") })
	s.send(event("2", "stream.id", "never"))
	check(t, b.deploy("topics: [{topic_name: t}, {topic_name: later}]"))
	s.send(event("3", "stream.id", "later"), event("4", "stream.id", "t"))
	testbed.Eventually(t, "events", func() bool { return len(b.read("t")) == 1 })
	equal(t, b.read("later"), "1", "3")
	if letters := b.dead(); len(letters) != 1 || letters[0].Payload.Text() != "2" {
		t.Errorf("dead letters: %+v", letters)
	}
	_, err := s.end()
	hasCode(t, err, codes.InvalidArgument, "1 of 4 messages", `"never"`, "app/later")

	// A client that never closes learns of its mistake too.
	s = c.open(consume).send(slices.Repeat([]string{event("5", "stream.id", "never")}, 100)...)
	hasCode(t, s.RecvMsg(new(frame.Frame)), codes.NotFound, "app/t")
}

func TestKeepAliveFindsAnEndpointThatHasGoneSilent(t *testing.T) {
	t.Parallel()
	port := testbed.Must(net.Listen("tcp", "127.0.0.1:0"))
	defer port.Close()
	go func() {
		if conn, err := port.Accept(); err == nil {
			defer conn.Close()
			_, _ = conn.Write([]byte{0, 0, 0, 4, 0, 0, 0, 0, 0}) // HTTP/2's empty SETTINGS, and then no more
			_, _ = io.Copy(io.Discard, conn)
		}
	}()
	b := run(t, `@sink(type='grpc', publisher.url='grpc://%s/EventService/consume', keep.alive.time='10', keep.alive.timeout='1',
		timeout='600', channel.termination.waiting.time='0') define stream S (a int);`, port.Addr())
	b.append("S", `{"a":1}`)
	contains(t, b.blocked(), "keepalive ping")
}
