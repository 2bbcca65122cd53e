// Package source runs the sources of a node's apps: their own ports, and EventService on the server's. It
// reaches an app only by appends and calls, which any node can make.
package source

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
)

// Engine is what sources need of a node.
type Engine interface {
	Apps() []*app.App
	SourceCount(a *app.App, source string) *atomic.Uint64
	Listen(netip.AddrPort) (net.Listener, error)
	Append(ctx context.Context, app, topic, id string, packed []byte) (engine.Appended, error)
	Invoke(ctx context.Context, c engine.Call) (value.Value, error)
}

// Right is what a caller needs on a source's app.
type Right = auth.Right

// Config is the surroundings of a node's sources.
type Config struct {
	Engine    Engine
	Logger    *slog.Logger
	LookupEnv func(string) (string, bool)
	Stopping  context.Context // ends the streams, which would never end by themselves
	// Authorize checks the Authorization header of a request to a source's own port.
	Authorize  func(addr net.Addr, authorization string, right Right, app string) error
	WriteError func(http.ResponseWriter, error)
}

const (
	followEvery = 100 * time.Millisecond // how soon a deploy on another node is noticed
	retryEvery  = time.Second            // and a port that has come free
)

// Sources keeps a node's ports in step with its apps.
type Sources struct {
	Config
	shared   atomic.Pointer[routes] // of the server's own port
	problems atomic.Pointer[map[string][]string]
	running  sync.WaitGroup

	mu      sync.Mutex
	apps    map[version]*compiled
	ports   map[uint16]*port
	synced  time.Time
	standby bool // another node of this machine has a port, which this one takes if it comes free
}

type version struct {
	app    uint32
	number uint64
}

type compiled struct {
	name   string
	inlets []*inlet
	err    error
}

func (s *Sources) compile(a *app.App) *compiled {
	inlets, err := inletsOf(a)
	for _, in := range inlets {
		if !in.isTopic() {
			in.read = s.Engine.SourceCount(a, in.Name)
		}
	}
	return &compiled{a.Name, inlets, err}
}

// Start opens the ports of the engine's apps. One that cannot be opened shows in Problems, and is tried again.
func Start(c Config) *Sources {
	s := &Sources{Config: c, ports: map[uint16]*port{}}
	s.problems.Store(new(map[string][]string))
	s.sync(nil)
	s.running.Go(func() {
		for tick := time.Tick(followEvery); ; s.catchUp() {
			select {
			case <-tick:
			case <-c.Stopping.Done():
				return
			}
		}
	})
	return s
}

// Close returns once the ports are closed and their calls have ended. End Config.Stopping first.
func (s *Sources) Close() {
	s.mu.Lock()
	for number := range s.ports {
		s.closePort(number)
	}
	s.mu.Unlock()
	s.running.Wait()
}

// Problems says why sources of an app do not listen.
func (s *Sources) Problems(app string) []string { return (*s.problems.Load())[app] }

// catchUp follows a deploy that another node has taken. It is cheap, so requests do not wait for the next tick.
func (s *Sources) catchUp() {
	if !s.mu.TryLock() { // whoever holds it syncs
		return
	}
	defer s.mu.Unlock()
	apps := s.Engine.Apps()
	if len(apps) != len(s.apps) || (s.standby || len(*s.problems.Load()) > 0) && time.Since(s.synced) > retryEvery ||
		slices.ContainsFunc(apps, func(a *app.App) bool { return s.apps[version{a.ID, a.Version}] == nil }) {
		s.sync(nil)
	}
}

// Change runs a deploy of next, or with nil a removal. It takes the version's new ports first, and refuses it if
// it cannot. Nothing that listens is disturbed unless the change goes through.
func (s *Sources) Change(next *app.App, change func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	reserved := map[netip.AddrPort]net.Listener{}
	defer func() {
		for _, unused := range reserved {
			unused.Close()
		}
	}()
	if next != nil {
		if err := s.reserve(next, reserved); err != nil {
			return fault.Refused.Errorf("deploy of %s refused: %w", next.Name, err)
		}
	}
	err := change()
	s.sync(reserved)
	return err
}

func (s *Sources) reserve(next *app.App, reserved map[netip.AddrPort]net.Listener) error {
	others := slices.DeleteFunc(slices.Collect(maps.Values(s.apps)), func(c *compiled) bool { return c.name == next.Name })
	l := s.layOut(append(others, s.compile(next)))
	for number, r := range l.ports {
		i := slices.IndexFunc(r.inlets, func(in *inlet) bool { return in.app == next.Name })
		if i < 0 {
			continue
		}
		addr := r.inlets[i].place.addr
		if open := s.ports[number]; open != nil && open.addr == addr {
			continue
		} else if open != nil { // the port moves to another host, which is all that can be checked while it is open
			addr = netip.AddrPortFrom(addr.Addr(), 0)
		}
		if listener, err := s.Engine.Listen(addr); err == nil {
			reserved[addr] = listener
		} else if !errors.Is(err, engine.ErrNeighbourListens) {
			l.fail(r.inlets[i], fmt.Errorf("%w; free the port or name another", err))
		}
	}
	return errors.Join(l.problems[next.Name]...)
}

// sync opens, changes and closes ports. It takes the listeners that it uses out of reserved.
func (s *Sources) sync(reserved map[netip.AddrPort]net.Listener) {
	current, apps := map[version]*compiled{}, []*compiled(nil)
	for _, a := range s.Engine.Apps() {
		v := version{a.ID, a.Version}
		if current[v] = s.apps[v]; current[v] == nil {
			current[v] = s.compile(a)
		}
		apps = append(apps, current[v])
	}
	l := s.layOut(apps)
	s.apps, s.synced, s.standby = current, time.Now(), false
	s.shared.Store(l.shared)
	for number, p := range s.ports {
		if r := l.ports[number]; r == nil || r.inlets[0].place.socket != p.socket {
			s.closePort(number)
		}
	}
	for number, r := range l.ports {
		if err := s.openPort(number, r, reserved); errors.Is(err, engine.ErrNeighbourListens) {
			s.standby = true
		} else if err != nil {
			for _, in := range r.inlets {
				l.fail(in, err)
			}
		}
	}
	s.report(l.problems)
}

func (s *Sources) openPort(number uint16, r *routes, reserved map[netip.AddrPort]net.Listener) (err error) {
	if p := s.ports[number]; p != nil {
		p.routes.Store(r)
		return nil
	}
	if s.Stopping.Err() != nil {
		return nil
	}
	place := r.inlets[0].place
	p := &port{Sources: s, socket: place.socket, listener: reserved[place.addr]}
	if delete(reserved, place.addr); p.listener == nil {
		if p.listener, err = s.Engine.Listen(place.addr); err != nil {
			return err
		}
	}
	p.routes.Store(r)
	p.serve(place.tls)
	s.ports[number] = p
	return nil
}

func (s *Sources) closePort(number uint16) {
	s.running.Go(s.ports[number].close())
	delete(s.ports, number)
}

func (s *Sources) report(problems map[string][]error) {
	texts := map[string][]string{}
	for name, errs := range problems {
		for _, err := range errs {
			if texts[name] = append(texts[name], err.Error()); !slices.Contains(s.Problems(name), err.Error()) {
				s.Logger.Error("a source does not listen", "app", name, "error", err)
			}
		}
	}
	s.problems.Store(&texts)
}
