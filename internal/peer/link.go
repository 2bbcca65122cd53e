package peer

import (
	"context"
	"net"
	"reflect"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/shard"
	"github.com/grainmill/grainmill/internal/space"
)

// A node that hangs or is cut off says nothing, so only pings can end the calls that wait for it.
const (
	pingEvery    = 500 * time.Millisecond
	pingPatience = 2 * time.Second
	pingPause    = 25 * time.Millisecond // the least, when someone is in a hurry
)

// Report is what a node says of itself.
type Report struct {
	Leads []uint32
	Ready bool // to take on shards
	Disk  space.Level
}

// Health is what this node knows of another.
type Health struct {
	Report
	Up    bool
	Since time.Time // it has been up, or down
}

type ping struct {
	From     Member
	Revision uint64 // of the caller's roster
}

func (m *Mesh) newPing() ping {
	return ping{Member{ID: m.self, Addr: m.config.Addr}, m.Roster().Revision}
}

type pong struct {
	Report Report
	Roster *Roster // if it is newer
}

// link is this node's side of another. The mesh's mutex guards it.
type link struct {
	Member
	heardAddr bool // from the node itself, which knows better than the roster
	health    Health
	conn      *grpc.ClientConn
	alive     context.Context // ends when conn is given up
	hurry     chan struct{}
	end       context.CancelFunc
}

func (m *Mesh) newLink(member Member) *link {
	l := &link{Member: member, hurry: make(chan struct{}, 1)}
	var life context.Context
	life, l.end = context.WithCancel(m.life)
	m.workers.Go(func() {
		for life.Err() == nil {
			m.connect(life, l)
			pause(life, l.hurry)
		}
	})
	return l
}

func pause(life context.Context, hurry <-chan struct{}) {
	select {
	case <-time.After(pingPause):
	case <-life.Done():
	}
	select {
	case <-time.After(pingEvery - pingPause):
	case <-hurry:
	case <-life.Done():
	}
}

// connect keeps one connection for as long as the node answers on it.
func (m *Mesh) connect(life context.Context, l *link) {
	id := l.ID
	conn, err := grpc.NewClient("passthrough:///"+string(id), clientOptions(func(ctx context.Context, _ string) (net.Conn, error) {
		return m.dial(ctx, id, callProtocol)
	})...)
	if err != nil {
		panic(err) // the options are fixed
	}
	defer conn.Close()
	alive, giveUp := context.WithCancelCause(context.Background())
	defer giveUp(fault.ErrMoved)
	for ; ; pause(life, l.hurry) {
		ctx, cancel := context.WithTimeout(life, pingPatience)
		answer, err := m.ping.callOn(ctx, conn, m.newPing())
		cancel()
		if answer.Roster != nil {
			m.Adopt(*answer.Roster)
		}
		m.mu.Lock()
		before, addr := l.health, l.Addr
		l.conn, l.alive, l.health.Report, l.health.Up = conn, alive, answer.Report, err == nil
		if before.Up != l.health.Up || before.Since.IsZero() {
			l.health.Since = time.Now()
		}
		changed := !reflect.DeepEqual(before, l.health)
		m.mu.Unlock()
		if changed {
			m.Changed.Fire()
		}
		if err != nil {
			if changed && life.Err() == nil {
				cause := strings.TrimPrefix(err.Error(), fault.ErrMoved.Error()+": ") // no shard is at issue
				m.config.Logger.Warn("a node does not answer", "node", id, "addr", addr, "error", cause)
			}
			return
		}
		if !before.Up {
			m.config.Logger.Info("a node answers", "node", id, "addr", addr)
		}
	}
}

func (m *Mesh) answerPing(_ context.Context, p ping) (pong, error) {
	answer := pong{Report: m.config.Report()}
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[p.From.ID]; l != nil {
		if l.Addr, l.heardAddr = p.From.Addr, true; !l.health.Up {
			l.poke()
		}
	}
	if roster := m.roster; roster.Revision > p.Revision {
		answer.Roster = &roster
	}
	return answer, nil
}

func (l *link) poke() {
	select {
	case l.hurry <- struct{}{}:
	default:
	}
}

// Hurry has every node asked for its report soon.
func (m *Mesh) Hurry() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, l := range m.links {
		l.poke()
	}
}

// Health returns what is known of each other member.
func (m *Mesh) Health() map[shard.NodeID]Health {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := make(map[shard.NodeID]Health, len(m.links))
	for id, l := range m.links {
		all[id] = l.health
	}
	return all
}

// DiskOf returns the level of another node's disk. One that does not answer has reported none.
func (m *Mesh) DiskOf(id shard.NodeID) space.Level {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.links[id]; l != nil {
		return l.health.Disk
	}
	return space.Ample
}

// Ask returns a node's report as of now.
func (m *Mesh) Ask(ctx context.Context, id shard.NodeID) (Report, error) {
	answer, err := m.ping.Call(ctx, id, m.newPing())
	return answer.Report, err
}

// While returns a context that also ends, with fault.ErrMoved, once a node stops answering.
func (m *Mesh) While(ctx context.Context, id shard.NodeID) (context.Context, context.CancelFunc) {
	_, ctx, cancel := m.reach(ctx, id)
	return ctx, cancel
}

func (m *Mesh) reach(ctx context.Context, id shard.NodeID) (*grpc.ClientConn, context.Context, context.CancelFunc) {
	m.mu.Lock()
	defer m.mu.Unlock()
	l := m.links[id]
	if l != nil && l.health.Up {
		ctx, cancel := notify.Both(ctx, l.alive)
		return l.conn, ctx, cancel
	}
	ctx, cancel := context.WithCancelCause(ctx)
	cancel(fault.ErrMoved)
	return nil, ctx, func() {}
}
