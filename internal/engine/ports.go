package engine

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/internal/peer"
)

// ErrNeighbourListens means that another node on this machine has a source's port, and serves the source.
var ErrNeighbourListens = errors.New("another node of this machine has the port")

// ports is the ports that this node has opened for sources.
type ports struct {
	ask *peer.Method[machinePort, bool]

	mu   sync.Mutex
	open map[*sourcePort]struct{}
}

type machinePort struct {
	Machine string
	Port    uint16
}

func onThisMachine(port uint16) machinePort {
	name, _ := os.Hostname() // without one, machines only look alike, and a taken port goes unreported
	return machinePort{name, port}
}

type sourcePort struct {
	net.Listener
	machinePort
	ports *ports
}

func (p *sourcePort) Close() error {
	p.ports.mu.Lock()
	defer p.ports.mu.Unlock()
	delete(p.ports.open, p)
	return p.Listener.Close()
}

func (p *ports) define(mesh *peer.Mesh) {
	p.open, p.ask = map[*sourcePort]struct{}{}, peer.NewMethod(mesh, "has-port", p.has)
}

func (p *ports) has(_ context.Context, q machinePort) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for open := range p.open {
		if open.machinePort == q {
			return true, nil
		}
	}
	return false, nil
}

func (p *ports) listen(addr netip.AddrPort) (net.Listener, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	listener, err := net.Listen("tcp", addr.String())
	if err != nil {
		return nil, err
	}
	port := &sourcePort{listener, onThisMachine(addr.Port()), p}
	p.open[port] = struct{}{}
	return port, nil
}

// Listen opens a source's port, or returns ErrNeighbourListens.
func (e *Engine) Listen(addr netip.AddrPort) (net.Listener, error) {
	listener, err := e.ports.listen(addr)
	if !errors.Is(err, syscall.EADDRINUSE) {
		return listener, err
	}
	ctx, cancel := context.WithTimeout(e.life, time.Second)
	defer cancel()
	var (
		asking sync.WaitGroup
		found  atomic.Bool
	)
	for id := range e.node.Mesh.Health() {
		asking.Go(func() {
			// Just after a start, the first ping is still under way.
			if e.node.Mesh.Changed.Await(ctx, func() bool { return !e.node.Mesh.Health()[id].Since.IsZero() }) != nil {
				return
			}
			if has, _ := e.ports.ask.Call(ctx, id, onThisMachine(addr.Port())); has { // one that does not answer serves nothing
				found.Store(true)
				cancel()
			}
		})
	}
	if asking.Wait(); found.Load() {
		return nil, ErrNeighbourListens
	}
	return e.ports.listen(addr) // its holder may have just ended
}
