package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/grainmill/grainmill/internal/connector/frame"
)

func init() { workloads["sources"] = (*bench).sources }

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
		keys := fmt.Sprintf("sources: [{source_name: s, type: %s, topic_name: t, url: '%s'}]%s", c.kind, c.url, c.more)
		if err := b.atTwoSizes("in: "+c.name+" events", verified, c.events/10, func(events int) (float64, error) { return b.source(keys, events, c.send) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bench) source(keys string, events int, send func(addr string, events int) error) (seconds float64, _ error) {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	free.Close()
	err = b.withConnector(keys, free.Addr().String(), func(n *node) (err error) {
		if seconds, _, err = n.timed(func() error { return send(free.Addr().String(), events) }); err != nil {
			return err
		}
		return b.checkTopic(n, "t", events)
	})
	return seconds, err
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
