package client

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/grainmill/grainmill/internal/keyhash"
	"github.com/grainmill/grainmill/internal/notify"
	"github.com/grainmill/grainmill/internal/wire"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// router picks the node for each call. Any node forwards, so a wrong pick costs a hop and nothing else.
//
// Its endpoints are the addresses that it was given, and after them those that the nodes advertise. The first
// of the healthiest is its home. Home takes the calls that have no key, or whose leader is out of reach, and
// only home is believed about the cluster, so nodes that disagree cannot toss the routes about.
type router struct {
	life      context.Context
	dial      []grpc.DialOption
	transport credentials.TransportCredentials
	mayDial   func(advertised string) bool

	routes atomic.Pointer[routes]
	turn   atomic.Uint32
	hurry  notify.Signal // asks for probes
	probed notify.Signal

	mu        sync.Mutex
	endpoints []*endpoint
	view      *pb.ClusterStatusResponse
}

// routes is never changed, so a call reads it with no lock.
type routes struct {
	homes   []*link // one, or while nothing answers, every given address
	leaders []*link // by shard; nil for home
}

func newRouter(life context.Context, addrs []string, s settings) (*router, error) {
	r := &router{life: life, dial: s.dial}
	r.transport, r.mayDial = s.transport(addrs)
	for _, addr := range addrs {
		e, err := r.newEndpoint(addr, "")
		if err != nil {
			return nil, fmt.Errorf("dial %s: %w", addr, err)
		}
		r.endpoints = append(r.endpoints, e)
	}
	r.publish()
	for _, e := range slices.Clone(r.endpoints) {
		go e.keep()
	}
	return r, nil
}

func (r *router) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return r.pick(request).Invoke(ctx, method, request, response, options...)
}

func (r *router) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	return r.pick(nil).NewStream(ctx, desc, method, options...)
}

func (r *router) pick(request any) *link {
	routes := r.routes.Load()
	if shards := uint32(len(routes.leaders)); shards > 0 {
		if key, ok := keyOf(request); ok {
			if leader := routes.leaders[keyhash.Shard(key, shards)]; leader != nil {
				return leader
			}
		}
	}
	if len(routes.homes) == 1 {
		return routes.homes[0]
	}
	return routes.homes[r.turn.Add(1)%uint32(len(routes.homes))]
}

// keyOf returns the key by which a request is routed. For a batch that is its first, which spreads the work of
// splitting batches, and is exact for a batch of one.
func keyOf(request any) (key string, ok bool) {
	switch q := request.(type) {
	case *pb.AppendRequest:
		var first wire.Event
		reader := wire.NewReader(wire.View(q.Packed))
		reader.Event(&first)
		return first.Key, true
	case *pb.WriteRequest:
		if len(q.Writes) > 0 {
			return wire.View(q.Writes[0].GetKey()), true
		}
	case *pb.SetAsideRequest: // its one attempt goes to the node that has just been checked
	case interface{ GetKey() []byte }:
		return wire.View(q.GetKey()), true
	}
	return "", false
}

// close is called once life has ended.
func (r *router) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, e := range r.endpoints {
		e.link.conn.Close()
	}
}

// awaitHealthy returns once home has passed a new probe, or when none can be expected to.
func (r *router) awaitHealthy(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, probePatience+probeEvery)
	defer cancel()
	since := time.Now()
	r.hurry.Fire()
	_ = r.probed.Await(ctx, func() bool { // the call itself will say what is wrong
		r.mu.Lock()
		defer r.mu.Unlock()
		home := r.home()
		return home.health == well && (home.probed.After(since) || r.isLone())
	})
}

// The methods from here on are called with r.mu held.

func (r *router) home() *endpoint {
	return slices.MaxFunc(r.endpoints, func(a, b *endpoint) int { return int(a.health - b.health) })
}

// isLone reports whether there is no other node to turn to, and none can come without a restart.
func (r *router) isLone() bool {
	nodes := r.view.GetNodes()
	return len(r.endpoints) == 1 && len(nodes) == 1 && nodes[0].GetMember().GetPeer() == ""
}

// adopt makes the advertised endpoints those of view.
func (r *router) adopt(view *pb.ClusterStatusResponse) {
	r.view = view
	wanted := map[string]string{} // addresses by id
	for _, n := range view.Nodes {
		m := n.GetMember()
		given := slices.ContainsFunc(r.endpoints, func(e *endpoint) bool { return e.given() && e.addr == m.GetGrpc() })
		if len(view.Nodes) > 1 && m.GetId() != "" && !given && r.mayDial(m.GetGrpc()) {
			wanted[m.Id] = m.Grpc
		}
	}
	r.endpoints = slices.DeleteFunc(r.endpoints, func(e *endpoint) bool {
		if e.given() {
			return false
		}
		if wanted[e.expected] == e.addr {
			delete(wanted, e.expected)
			return false
		}
		e.end()
		return true
	})
	for id, addr := range wanted {
		if e, err := r.newEndpoint(addr, id); err == nil { // an address that makes no sense is one that cannot be reached
			r.endpoints = append(r.endpoints, e)
			go e.keep()
		}
	}
}

func (r *router) publish() {
	var next routes
	home := r.home()
	for _, e := range r.endpoints {
		if e == home || home.health == silent && e.given() {
			next.homes = append(next.homes, e.link)
		}
	}
	if len(r.endpoints) > 1 {
		next.leaders = make([]*link, len(r.view.GetShards()))
	}
	for i := range next.leaders {
		leader := r.view.Shards[i].GetLeader()
		if at := slices.IndexFunc(r.endpoints, func(e *endpoint) bool { return e.health == well && leader != "" && e.node == leader }); at >= 0 {
			next.leaders[i] = r.endpoints[at].link
		}
	}
	r.routes.Store(&next)
}
