package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/value"
)

func init() {
	workloads["sources"] = (*bench).sources
	workloads["sinks"] = (*bench).sinks
}

const (
	callers    = 64
	meterProto = `syntax = "proto3"; message Reading { string key = 1; int64 n = 2; }
service Meter { rpc one(Reading) returns (Reading); rpc many(stream Reading) returns (Reading); }`
	connectorApp = "app_name: io\nprotos: meter.proto\ntopics: [{topic_name: t, key_name: key, schema: 'key string, n long'}]\n"
	consumePath  = "/eventservice.EventService/consume"
	processPath  = "/eventservice.EventService/process"
)

// Event n has one of 1,000 keys, and is known by n.

func readingKey(n int) string  { return "k" + strconv.Itoa(n%1000) }
func readingJSON(n int) string { return `{"key":"` + readingKey(n) + `","n":` + strconv.Itoa(n) + `}` }

func readingFrame(path string, n int) *frame.Frame {
	if !strings.HasPrefix(path, "/Meter") {
		return new(frame.Frame(service.Event{Payload: readingJSON(n)}.Marshal()))
	}
	return new(frame.Frame(protowire.AppendVarint(append(protowire.AppendString([]byte{0x0a}, readingKey(n)), 0x10), uint64(n))))
}

func readingNumber(path string, message []byte) int {
	if strings.HasPrefix(path, "/Meter") {
		n, _ := protowire.ConsumeVarint(message[min(len(message), 3+int(message[1])):]) // 0 is left out
		return int(n)
	}
	for _, mark := range []string{`"n":`, `"n\":`} { // the log escapes quotes
		if _, after, ok := bytes.Cut(message, []byte(mark)); ok {
			digits, _, _ := bytes.Cut(after, []byte("}"))
			n, _ := strconv.Atoi(string(digits))
			return n
		}
	}
	return -1
}

// tally checks that each event turns up exactly once.
type tally []atomic.Int32

func (t tally) add(n int) {
	if n >= 0 && n < len(t) {
		t[n].Add(1)
	}
}

func (t tally) readLog(log io.Reader) {
	for lines := bufio.NewScanner(log); lines.Scan(); {
		t.add(readingNumber("", lines.Bytes()))
	}
}

func (t tally) check() error {
	for n := range t {
		if times := t[n].Load(); times != 1 {
			return fmt.Errorf("WRONG: event %d turned up %d times", n, times)
		}
	}
	return nil
}

func (b *bench) checkTopic(n *node, topic string, events int) error {
	seen := make(tally, events)
	for event, err := range n.Topic("io", topic).Read(b.ctx, client.Oldest()) {
		if err != nil {
			return err
		}
		seen.add(int(value.Field(event.Payload, "n").Int()))
	}
	return seen.check()
}

// withConnector runs f on a server whose app has these further keys, in which ADDR stands for addr.
func (b *bench) withConnector(keys, addr string, f func(*node) error) error {
	app := filepath.Join(b.scratch, "connector.yaml")
	err := errors.Join(os.WriteFile(filepath.Join(b.scratch, "meter.proto"), []byte(meterProto), 0o600),
		os.WriteFile(app, []byte(connectorApp+strings.ReplaceAll(keys, "ADDR", addr)), 0o600))
	if err != nil {
		return err
	}
	return b.withApp(app, f)
}

// together shares out the numbers below count, in steps.
func together(count, step int, do func(n int) error) error {
	errs := make([]error, callers)
	var all sync.WaitGroup
	for c := range callers {
		all.Go(func() {
			for n := c * step; n < count && errs[c] == nil; n += callers * step {
				errs[c] = do(n)
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func (b *bench) sources() error {
	const answered = "\nsinks: [{sink_name: back, type: grpc-service-response, topic_name: t, source_name: s}]"
	for _, c := range []struct {
		name, kind, url, more string
		events                int
		send                  func(addr string, events int) error
	}{
		{"grpc stream", "grpc", "grpc://ADDR", "", 1_000_000, b.streamTo(consumePath)},
		{"grpc 64 callers", "grpc", "grpc://ADDR", "", 100_000, b.callAt(processPath, false)},
		{"own proto stream", "grpc", "grpc://ADDR/Meter/many", "", 1_000_000, b.streamTo("/Meter/many")},
		{"own proto 64 callers", "grpc", "grpc://ADDR/Meter/one", "", 100_000, b.callAt("/Meter/one", false)},
		{"grpc-service", "grpc-service", "grpc://ADDR", answered, 50_000, b.callAt(processPath, true)},
		{"http 64 callers", "http", "http://ADDR/", "", 100_000, postIn(1)},
		{"http batches", "http", "http://ADDR/", "", 1_000_000, postIn(1000)},
	} {
		free, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		free.Close()
		keys := fmt.Sprintf("sources: [{source_name: s, type: %s, topic_name: t, url: '%s'}]%s", c.kind, c.url, c.more)
		err = b.withConnector(keys, free.Addr().String(), func(n *node) error {
			seconds, note, err := n.timed(func() error { return c.send(free.Addr().String(), c.events) })
			if err == nil {
				err = b.checkTopic(n, "t", c.events)
			}
			if err == nil {
				b.report("in: "+c.name+" events/s", float64(c.events)/seconds, note)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func withConn(f func(conn *grpc.ClientConn, events int) error) func(string, int) error {
	return func(addr string, events int) error {
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(frame.Codec())))
		if err != nil {
			return err
		}
		defer conn.Close()
		return f(conn, events)
	}
}

func (b *bench) streamTo(path string) func(string, int) error {
	return withConn(func(conn *grpc.ClientConn, events int) error {
		stream, err := conn.NewStream(b.ctx, &grpc.StreamDesc{ClientStreams: true}, path)
		for n := 0; n < events && err == nil; n++ {
			err = stream.SendMsg(readingFrame(path, n))
		}
		if err != nil {
			return err
		}
		return errors.Join(stream.CloseSend(), stream.RecvMsg(new(frame.Frame)))
	})
}

func (b *bench) callAt(path string, echoed bool) func(string, int) error {
	return withConn(func(conn *grpc.ClientConn, events int) error {
		return together(events, 1, func(n int) error {
			var reply frame.Frame
			err := conn.Invoke(b.ctx, path, readingFrame(path, n), &reply)
			if err == nil && echoed && readingNumber(path, reply) != n {
				err = fmt.Errorf("WRONG answer %q to event %d", reply, n)
			}
			return err
		})
	})
}

func postIn(batch int) func(string, int) error {
	return func(addr string, events int) error {
		web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: callers}}
		defer web.CloseIdleConnections()
		return together(events, batch, func(first int) error {
			var body bytes.Buffer
			for n := first; n < first+batch; n++ {
				body.WriteString(readingJSON(n) + "\n")
			}
			response, err := web.Post("http://"+addr, "application/x-ndjson", &body)
			if err != nil {
				return err
			}
			defer response.Body.Close()
			if text, err := io.ReadAll(response.Body); err != nil || response.StatusCode != http.StatusOK {
				return errors.Join(err, fmt.Errorf("%s: %s", response.Status, text))
			}
			return nil
		})
	}
}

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
		if err := b.sink(c.name, c.keys, make(tally, c.events)); err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	return nil
}

func (b *bench) sink(name, keys string, seen tally) error {
	port, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer port.Close()
	go seen.receive(port, strings.Contains(keys, "grpc"))
	if name == "log" {
		log, writer := io.Pipe()
		b.serverLog = writer
		defer func() { b.serverLog = nil; writer.Close() }()
		go seen.readLog(log)
	}
	var seconds float64
	var note string
	err = b.withConnector("sinks: [{sink_name: s, topic_name: t, "+keys+"}]", port.Addr().String(), func(n *node) (err error) {
		seconds, note, err = n.timed(func() error {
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
	if err == nil {
		err = seen.check()
	}
	if err == nil {
		b.report("out: "+name+" events/s", float64(len(seen))/seconds, note)
	}
	return err
}
