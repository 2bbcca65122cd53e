package chaos

import (
	"bytes"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/testbed"
)

// network is a proxy in front of each node's peer port. What a cut holds back arrives when it heals, late.
type network struct {
	t       *testing.T
	changed notify.Signal

	mu    sync.Mutex
	cut   func(flow) bool
	ids   map[string]*testbed.Node
	conns map[net.Conn]bool
}

// flow is one direction of a connection. A node that has yet to say its id is nil.
type flow struct{ from, to, dialer *testbed.Node }

func newNetwork(t *testing.T) *network {
	w := &network{t: t, ids: map[string]*testbed.Node{}, conns: map[net.Conn]bool{}}
	t.Cleanup(w.reset)
	return w
}

// front returns the address of a new proxy for a node.
func (w *network) front(n *testbed.Node) string {
	port, err := net.Listen("tcp", testbed.FreeAddr(w.t))
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { port.Close() })
	go func(addr string) {
		for {
			conn, err := port.Accept()
			if err != nil {
				return
			}
			go w.carry(conn, n, addr)
		}
	}(n.PeerAddr)
	return port.Addr().String()
}

func (w *network) learn(n *testbed.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ids[n.ID] = n
}

// partition holds back the flows for which cut is true. With nil it heals.
func (w *network) partition(cut func(flow) bool) {
	w.mu.Lock()
	w.cut = cut
	w.mu.Unlock()
	w.changed.Fire()
}

// reset closes every connection, which loses whatever is on its way.
func (w *network) reset() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for conn := range w.conns {
		conn.Close()
	}
	clear(w.conns)
}

func (w *network) carry(in net.Conn, to *testbed.Node, addr string) {
	defer in.Close()
	caller, hello := readHello(in)
	out, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer out.Close()
	w.mu.Lock()
	w.conns[in] = true
	w.mu.Unlock()
	go func() {
		w.pipe(in, out, func() flow { return flow{to, w.ids[caller], w.ids[caller]} })
		in.Close()
	}()
	w.pipe(out, io.MultiReader(hello, in), func() flow { return flow{w.ids[caller], to, w.ids[caller]} })
	w.mu.Lock()
	delete(w.conns, in)
	w.mu.Unlock()
}

func (w *network) pipe(to io.Writer, from io.Reader, f func() flow) {
	open := func() bool {
		w.mu.Lock()
		defer w.mu.Unlock()
		return w.cut == nil || !w.cut(f())
	}
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if w.changed.Await(w.t.Context(), open) != nil || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// readHello returns the id that a caller gives as its TLS server name, and the bytes that it took to learn it.
func readHello(conn net.Conn) (id string, hello *bytes.Buffer) {
	hello = new(bytes.Buffer)
	_ = tls.Server(overheard{conn, hello}, &tls.Config{GetConfigForClient: func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		id = strings.TrimPrefix(h.ServerName, "from-")
		return nil, errors.New("that is enough")
	}}).Handshake()
	return id, hello
}

// overheard keeps what is read from a connection, and writes nothing to it.
type overheard struct {
	net.Conn
	heard *bytes.Buffer
}

func (c overheard) Read(b []byte) (int, error) { return io.TeeReader(c.Conn, c.heard).Read(b) }
func (overheard) Write(b []byte) (int, error)  { return len(b), nil }
