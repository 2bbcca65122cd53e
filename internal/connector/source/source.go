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

	"golang.org/x/sync/semaphore"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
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

// Config is the surroundings of a node's sources.
type Config struct {
	Engine    Engine
	Changed   *notify.Signal // fires when its apps may have changed
	Logger    *slog.Logger
	LookupEnv func(string) (string, bool)
	Stopping  context.Context // ends the streams, which would never end by themselves
	// Authorize checks the Authorization header of a request to a source's own port.
	Authorize  func(addr net.Addr, authorization string, right auth.Right, app string) error
	WriteError func(http.ResponseWriter, error)
}

// retryEvery is how soon a port that has come free is noticed.
const retryEvery = time.Second

// Sources keeps a node's ports in step with its apps.
type Sources struct {
	Config
	shared   atomic.Pointer[routes]   // of the server's own port
	apps     atomic.Pointer[versions] // whose routes are in place
	problems atomic.Pointer[map[string][]string]
	retry    *time.Timer // runs while a port is wanted and not open
	running  sync.WaitGroup

	changing *semaphore.Weighted // held through a deploy, so nothing that follows one may wait for it

	mu       sync.Mutex
	ports    map[uint16]*port
	reserved map[netip.AddrPort]net.Listener // for the deploy that is under way
}

type versions map[version]*compiled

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
	s := &Sources{
		Config: c, retry: time.NewTimer(retryEvery), changing: semaphore.NewWeighted(1),
		ports: map[uint16]*port{}, reserved: map[netip.AddrPort]net.Listener{},
	}
	s.apps.Store(new(versions))
	s.problems.Store(new(map[string][]string))
	s.sync()
	s.running.Go(s.follow)
	return s
}

func (s *Sources) follow() {
	for {
		changed := s.Changed.Next()
		s.catchUp()
		select {
		case <-changed:
		case <-s.retry.C:
			s.mu.Lock()
			s.sync()
			s.mu.Unlock()
		case <-s.Stopping.Done():
			return
		}
	}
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

// catchUp returns once the routes are those of the engine's apps. Each request calls it, since one may come
// after a deploy has returned and before follow has woken.
func (s *Sources) catchUp() {
	if !s.behind() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.behind() {
		s.sync()
	}
}

func (s *Sources) behind() bool {
	apps, known := s.Engine.Apps(), *s.apps.Load()
	return len(apps) != len(known) || slices.ContainsFunc(apps, func(a *app.App) bool { return known[version{a.ID, a.Version}] == nil })
}

// Change runs a deploy of next, or with nil a removal. It takes the version's new ports first, and refuses it if
// it cannot. Nothing that listens is disturbed unless the change goes through.
func (s *Sources) Change(ctx context.Context, next *app.App, change func() error) error {
	if s.changing.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.changing.Release(1)
	defer s.endChange()
	if next != nil {
		if err := s.reserve(next); err != nil {
			return fault.Refused.Errorf("deploy of %s refused: %w", next.Name, err)
		}
	}
	return change()
}

func (s *Sources) endChange() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sync()
	for _, unused := range s.reserved {
		unused.Close()
	}
	clear(s.reserved)
}

func (s *Sources) reserve(next *app.App) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	others := slices.DeleteFunc(slices.Collect(maps.Values(*s.apps.Load())), func(c *compiled) bool { return c.name == next.Name })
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
			s.reserved[addr] = listener
		} else if !errors.Is(err, engine.ErrNeighbourListens) {
			l.fail(r.inlets[i], fmt.Errorf("%w; free the port or name another", err))
		}
	}
	return errors.Join(l.problems[next.Name]...)
}

// sync opens, changes and closes ports. It needs mu.
func (s *Sources) sync() {
	known, current, apps := *s.apps.Load(), versions{}, []*compiled(nil)
	for _, a := range s.Engine.Apps() {
		v := version{a.ID, a.Version}
		if current[v] = known[v]; current[v] == nil {
			current[v] = s.compile(a)
		}
		apps = append(apps, current[v])
	}
	l := s.layOut(apps)
	s.retry.Stop()
	s.shared.Store(l.shared)
	for number, p := range s.ports {
		if r := l.ports[number]; r == nil || r.inlets[0].place.socket != p.socket {
			s.closePort(number)
		}
	}
	for number, r := range l.ports {
		if err := s.openPort(number, r); errors.Is(err, engine.ErrNeighbourListens) {
			s.retry.Reset(retryEvery) // to take over if that node ends
		} else if err != nil {
			for _, in := range r.inlets {
				l.fail(in, err)
			}
		}
	}
	if len(l.problems) > 0 {
		s.retry.Reset(retryEvery)
	}
	s.report(l.problems)
	s.apps.Store(&current)
}

func (s *Sources) openPort(number uint16, r *routes) (err error) {
	if p := s.ports[number]; p != nil {
		p.routes.Store(r)
		return nil
	}
	if s.Stopping.Err() != nil {
		return nil
	}
	place := r.inlets[0].place
	p := &port{Sources: s, socket: place.socket, listener: s.reserved[place.addr]}
	if delete(s.reserved, place.addr); p.listener == nil {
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
