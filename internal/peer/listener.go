package peer

import (
	"context"
	"net"
	"sync"
)

// queueListener yields the connections that it is handed.
type queueListener struct {
	conns  chan net.Conn
	closed chan struct{}
	close  func()
}

func newQueueListener() *queueListener {
	l := &queueListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	l.close = sync.OnceFunc(func() { close(l.closed) })
	return l
}

func (l *queueListener) hand(ctx context.Context, conn net.Conn) bool {
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
	case <-ctx.Done():
	}
	return false
}

func (l *queueListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *queueListener) Close() error {
	l.close()
	return nil
}

func (l *queueListener) Addr() net.Addr { return &net.TCPAddr{} }
