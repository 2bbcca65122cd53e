package main

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/value"
)

func init() { workloads["sinks"] = (*bench).sinks }

// receive serves gRPC, or else HTTP, until the port is closed. It echoes the last message of each gRPC call.
func (t tally) receive(port net.Listener, isGRPC bool) {
	if !isGRPC {
		_ = http.Serve(port, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // check finds what is missing
			t.add(readingNumber("", body))
		}))
		return
	}
	server := grpc.NewServer(grpc.ForceServerCodecV2(frame.Codec()), grpc.NumStreamWorkers(callers), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		path, _ := grpc.MethodFromServerStream(stream)
		var message frame.Frame
		for stream.RecvMsg(&message) == nil {
			t.add(readingNumber(path, message))
		}
		return stream.SendMsg(&message)
	}))
	defer server.Stop()
	_ = server.Serve(port)
}

// sinks times each from the first append until the last event has been delivered and that is on disk.
func (b *bench) sinks() error {
	for _, c := range []struct {
		name, keys string
		events     int
	}{
		{"grpc", "type: grpc, url: 'grpc://ADDR'", 100_000},
		{"grpc streaming", "type: grpc, url: 'grpc://ADDR', streaming: true", 1_000_000},
		{"own proto", "type: grpc, url: 'grpc://ADDR/Meter/one'", 100_000},
		{"own proto stream", "type: grpc, url: 'grpc://ADDR/Meter/many'", 500_000},
		{"grpc-call", "type: grpc-call, url: 'grpc://ADDR', response_topic: responses", 100_000},
		{"http", "type: http, url: 'http://ADDR'", 100_000},
		{"log", "type: log", 300_000},
	} {
		if err := b.atTwoSizes("out: "+c.name+" events", verified, c.events/10, func(events int) (float64, error) { return b.sink(c.name, c.keys, make(tally, events)) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) sink(name, keys string, seen tally) (seconds float64, _ error) {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	defer port.Close()
	go seen.receive(port, strings.Contains(keys, "grpc"))
	if name == "log" {
		log, writer := io.Pipe()
		b.serverLog = writer
		defer func() { b.serverLog = nil; writer.Close() }()
		go seen.readLog(log)
	}
	err = b.withConnector("sinks: [{sink_name: s, topic_name: t, "+keys+"}]", port.Addr().String(), func(n *node) (err error) {
		seconds, _, err = n.timed(func() error {
			topic := n.Topic("io", "t")
			for i := range seen {
				if err := topic.AppendAsync(b.ctx, client.Event{Key: readingKey(i), Payload: value.FromValidJSON(readingJSON(i))}); err != nil {
					return err
				}
			}
			return n.Wait(b.ctx, "io")
		})
		if err == nil && name == "grpc-call" {
			err = b.checkTopic(n, "responses", len(seen))
		}
		for tries := 0; name == "log" && seen.check() != nil && tries < 100; tries++ { // its last lines are in the pipe
			time.Sleep(10 * time.Millisecond)
		}
		return err
	})
	return seconds, cmp.Or(err, seen.check())
}
