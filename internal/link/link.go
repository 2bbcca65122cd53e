// Package link connects dispatchers to a runner: one in a plugin's process, or one in the server's own.
package link

import (
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// Link is a runner for one version of an app. It is safe for concurrent use.
type Link struct {
	name    string
	actions []uint32
	stop    func()
	done    chan struct{} // closed by Close
	queued  chan struct{}
	floor   atomic.Pointer[Session]

	mu       sync.Mutex
	sessions map[uint64]*Session
	opened   uint64
	outbox   [][]byte
	restart  func() // nil if there is no process to restart
	trouble  error
}

func newLink(name string) *Link {
	return &Link{name: name, sessions: map[uint64]*Session{}, done: make(chan struct{}), queued: make(chan struct{}, 1)}
}

// InProcess runs a program inside the server.
func InProcess(a *app.App, p *turn.Program, log *slog.Logger, cacheBytes int) (*Link, error) {
	l := newLink("the server")
	runner, err := turn.NewRunner(a, p, turn.Options{Logger: log, CacheBytes: cacheBytes, Send: l.deliver})
	if err != nil {
		return nil, err
	}
	l.actions, l.stop = runner.Actions(), runner.Close
	go l.drain(l.done, runner.Receive)
	return l, nil
}

// Name says where the runner is, for messages.
func (l *Link) Name() string { return l.name }

// Actions returns the ids of the actions that the runner serves.
func (l *Link) Actions() []uint32 { return l.actions }

// Trouble returns why the runner cannot be started just now, or nil.
func (l *Link) Trouble() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.trouble
}

// Restart replaces the plugin's process, to be rid of a turn that will not stop. Sessions end with Asked.
// A runner inside the server goes on, and leaves that turn's goroutine behind.
func (l *Link) Restart() {
	l.mu.Lock()
	restart := l.restart
	l.mu.Unlock()
	if restart != nil {
		restart()
	}
}

// Close stops the runner. Close its sessions first.
func (l *Link) Close() {
	close(l.done)
	l.stop()
}

// Delivery is a frame from a runner, or word that the session has ended with the runner's process.
// That comes after all its frames.
type Delivery struct {
	Session *Session
	Frame   []byte
	Ended   error
	Asked   bool // it ended through Restart, and no turn is to blame
	// What the other sessions had in the runner when it ended.
	OtherJobs  int
	OtherFloor bool
}

// Session is one dispatcher's use of one life of a runner. The runner's cache belongs to it.
type Session struct {
	ID     uint64
	Jobs   atomic.Int32 // that it has in the runner; its dispatcher keeps this current
	link   *Link
	inbox  chan<- Delivery
	closed chan struct{}
}

// Open starts a session. While the runner is down, what is sent waits for it.
func (l *Link) Open(inbox chan<- Delivery) *Session {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.opened++
	s := &Session{ID: l.opened, link: l, inbox: inbox, closed: make(chan struct{})}
	l.sessions[s.ID] = s
	return s
}

// Send queues a frame and keeps it. It never blocks; the dispatcher bounds what it has under way.
func (s *Session) Send(frame []byte) {
	l := s.link
	l.mu.Lock()
	if l.sessions[s.ID] == s {
		l.outbox = append(l.outbox, frame)
	}
	l.mu.Unlock()
	select {
	case l.queued <- struct{}{}:
	default:
	}
}

// TakeFloor reports whether the session has the floor: the right to run turns that may end the plugin. The
// dispatchers of all shards share the plugin, and could not tell who ended it if they tried at once.
func (s *Session) TakeFloor() bool {
	return s.link.floor.CompareAndSwap(nil, s) || s.link.floor.Load() == s
}

// YieldFloor gives the floor up, if the session has it.
func (s *Session) YieldFloor() { s.link.floor.CompareAndSwap(s, nil) }

// OtherHasFloor reports whether another session has the floor.
func (s *Session) OtherHasFloor() bool {
	holder := s.link.floor.Load()
	return holder != nil && holder != s
}

// Close ends the session, and makes the runner drop its grains and its jobs.
func (s *Session) Close() {
	close(s.closed)
	s.YieldFloor()
	s.Send(wire.NewFrame(wire.FrameEnd, s.ID, 0))
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	delete(s.link.sessions, s.ID)
}

func (s *Session) hand(d Delivery) {
	d.Session = s
	select {
	case s.inbox <- d:
	case <-s.closed:
	}
}

// drain passes queued frames on until stop is closed.
func (l *Link) drain(stop <-chan struct{}, pass func(frame []byte)) {
	var frames [][]byte
	for {
		l.mu.Lock()
		frames, l.outbox = l.outbox, frames[:0]
		l.mu.Unlock()
		for i, frame := range frames {
			pass(frame)
			frames[i] = nil
		}
		select {
		case <-l.queued:
		case <-stop:
			return
		}
	}
}

// deliver hands a runner's frame to its session, and waits while that session's inbox is full.
func (l *Link) deliver(frame []byte) {
	_, id, _ := wire.OpenFrame(frame)
	l.mu.Lock()
	s := l.sessions[id]
	l.mu.Unlock()
	if s != nil {
		s.hand(Delivery{Frame: frame})
	}
}

func (l *Link) endSessions(cause error, asked bool) {
	l.mu.Lock()
	sessions := l.sessions
	l.sessions, l.outbox = map[uint64]*Session{}, nil
	l.mu.Unlock()
	jobs, total, holder := map[*Session]int{}, 0, l.floor.Load()
	for _, s := range sessions {
		jobs[s] = int(s.Jobs.Load())
		total += jobs[s]
	}
	for _, s := range sessions {
		s.hand(Delivery{Ended: cause, Asked: asked, OtherJobs: total - jobs[s], OtherFloor: holder != nil && holder != s})
	}
}
