package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/connector/frame"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/value"
)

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
