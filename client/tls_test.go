package client_test

import (
	"context"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

// The connection is a pipe, so the addresses are never dialled.
func TestNoPlainTextLeavesTheMachine(t *testing.T) {
	const tlsHandshake, http2Preface = 0x16, 'P'
	for addrs, want := range map[string]byte{
		"127.0.0.1:1": http2Preface, "localhost:1,[::1]:1": http2Preface,
		"mill.example:1": tlsHandshake, "192.0.2.1:1": tlsHandshake, "127.0.0.1:1,localhost.example:1": tlsHandshake,
	} {
		ours, theirs := net.Pipe()
		dialer := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return theirs, nil })
		c := testbed.Dial(t, addrs, client.WithToken("secret"), client.WithDialOptions(dialer))
		go func() { _ = c.Ping(t.Context()) }()
		var first [1]byte
		if _, err := io.ReadFull(ours, first[:]); first[0] != want {
			t.Errorf("%s: the first byte is %#x, %v", addrs, first[0], err)
		}
		ours.Close()
	}
}
