package testbed

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// The ports are below those that the system hands out, so no outgoing connection takes one before its test does.
const firstPort, ports = 12000, 20000

var (
	portOffset = rand.IntN(ports)
	portsTaken atomic.Int64
)

// FreeAddr returns a loopback address for what cannot listen on port 0, such as a source.
func FreeAddr(t testing.TB) string {
	t.Helper()
	for range 1000 {
		addr := fmt.Sprint("127.0.0.1:", firstPort+(portOffset+int(portsTaken.Add(1)))%ports)
		if port, err := net.Listen("tcp", addr); err == nil {
			port.Close()
			return addr
		}
	}
	t.Fatal("no port is free")
	return ""
}
