package client

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"

	"github.com/grainmill/grainmill/internal/api"
	pb "github.com/grainmill/grainmill/proto/grainmill/v1"
)

// A node that hangs or is cut off says nothing, so only probes can find it out.
const (
	probeEvery    = time.Second
	probePatience = 2 * time.Second
	probePause    = 50 * time.Millisecond // the least, after a call has failed
	silentPause   = 5 * time.Second       // the most, for an address that does not answer
	longestProbe  = 30 * time.Second      // on a network so slow that a probe queues behind the calls
	electionTime  = 3 * time.Second       // a node that knows no leader for longer is cut off from it
	drainTime     = 3 * time.Second       // a node that stops lets calls finish for this long
)

type health int

const (
	silent health = iota
	cutOff
	well // as a given address is until it has been probed
)

// endpoint is an address, and what is known of the node there. Its keeper writes the fields under the router's
// mutex.
type endpoint struct {
	router   *router
	addr     string
	expected string // the id of the node that advertises addr; "" if addr was given
	life     context.Context
	end      context.CancelFunc

	link       *link
	health     health
	node       string    // the id of the node that has answered
	probed     time.Time // when the last probe ended
	leaderless time.Time // since when the node has lacked a shard's leader
	dropped    time.Time // when a link was last dropped
}

func (r *router) newEndpoint(addr, expected string) (_ *endpoint, err error) {
	e := &endpoint{router: r, addr: addr, expected: expected}
	if e.link, err = e.newLink(); err != nil {
		return nil, err
	}
	if e.life, e.end = context.WithCancel(r.life); e.given() {
		e.health = well
	}
	return e, nil
}

func (e *endpoint) given() bool { return e.expected == "" }

// keep probes the endpoint for as long as the router has it.
func (e *endpoint) keep() {
	defer func() { e.retire(e.link) }()
	patience, pause, timedOut := probePatience, probeEvery, false
	for e.life.Err() == nil {
		hurry := e.router.hurry.Next()
		ctx, cancel := context.WithTimeout(e.life, patience)
		view, err := e.probe(ctx)
		cancel()
		if timedOut && err == nil { // perhaps the calls on the old link held up the probe, and they would again
			patience = min(2*patience, longestProbe)
		} else if err != nil {
			patience = max(patience/2, probePatience)
		}
		timedOut = errors.Is(err, context.DeadlineExceeded) && e.link.answered
		lone := e.judge(view, err)
		if pause = min(2*pause, silentPause); err == nil {
			pause = probeEvery
		}
		e.sleep(probePause, nil)
		if lone {
			e.awaitReconnection()
		} else {
			e.sleep(pause-probePause, hurry)
		}
	}
}

func (e *endpoint) sleep(d time.Duration, hurry <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-hurry:
	case <-e.life.Done():
	}
}

// awaitReconnection sends nothing. A lone server has to restart in order to become a cluster.
func (e *endpoint) awaitReconnection() {
	conn, state := e.link.conn, connectivity.Ready
	if e.health == silent && conn.GetState() == state {
		e.sleep(probeEvery, nil)
		return
	}
	for conn.WaitForStateChange(e.life, state) {
		if state = conn.GetState(); state == connectivity.Ready {
			return
		}
	}
}

var errStranger = errors.New("something else answers at the node's address")

// probe asks for the node's view. An advertised address is first asked who it is, with no token.
func (e *endpoint) probe(ctx context.Context) (*pb.ClusterStatusResponse, error) {
	if !e.given() && !e.link.answered {
		var header metadata.MD
		if _, err := grpc_health_v1.NewHealthClient(e.link.conn).Check(anonymous(ctx), &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header)); err != nil {
			return nil, api.FromStatus(err)
		}
		if !slices.Contains(header[api.NodeHeader], e.expected) {
			return nil, errStranger
		}
	}
	view, err := pb.NewClusterClient(e.link.conn).ClusterStatus(ctx, &pb.ClusterStatusRequest{LeadersOnly: true})
	if err = api.FromStatus(err); e.given() && errors.Is(err, ErrDenied) {
		return nil, nil // the calls get the same answer, and the caller should have it
	}
	return view, err
}

// judge records a probe's outcome, and reports whether the server is a lone one.
func (e *endpoint) judge(view *pb.ClusterStatusResponse, err error) (lone bool) {
	r := e.router
	r.mu.Lock()
	defer r.mu.Unlock()
	if e.life.Err() != nil {
		return false
	}
	e.probed, e.node, e.health = time.Now(), view.GetSelf(), silent
	if err == nil {
		e.link.answered, e.health = true, e.healthIn(view)
	}
	if len(view.GetNodes()) > 0 && r.home() == e {
		r.adopt(view)
	}
	old := e.link
	if e.needsNewLink() {
		if fresh, err := e.newLink(); err == nil { // the same options have worked before
			e.link, e.dropped = fresh, time.Now()
		}
	}
	r.publish()
	switch {
	case old == e.link:
	case errors.Is(err, ErrUnavailable):
		go e.retire(old)
	default:
		old.drop()
	}
	r.probed.Fire()
	return r.isLone()
}

func (e *endpoint) healthIn(view *pb.ClusterStatusResponse) health {
	if view == nil {
		return well
	}
	if !slices.ContainsFunc(view.Shards, func(s *pb.Shard) bool { return s.GetLeader() == "" }) {
		e.leaderless = time.Time{}
	} else if e.leaderless.IsZero() {
		e.leaderless = time.Now()
	}
	up := 0
	for _, n := range view.Nodes {
		if n.GetUp() {
			up++
		}
	}
	if 2*up <= len(view.Nodes) || !e.leaderless.IsZero() && time.Since(e.leaderless) > electionTime {
		return cutOff
	}
	return well
}

// needsNewLink reports whether the calls on the link would fare better if they were made again.
func (e *endpoint) needsNewLink() bool {
	switch {
	case e.health == well || e.health == cutOff && time.Since(e.dropped) < electionTime:
		return false
	case e.health == silent && !e.given():
		return true
	}
	// If no other address answers, this one may be a load balancer's, which has other nodes behind it.
	best := e.bestOther()
	return best > e.health || best == silent && len(e.router.view.GetNodes()) > 1
}

func (e *endpoint) bestOther() (best health) {
	for _, other := range e.router.endpoints {
		if other != e {
			best = max(best, other.health)
		}
	}
	return best
}

func (e *endpoint) hasAlternative() bool {
	e.router.mu.Lock()
	defer e.router.mu.Unlock()
	return e.bestOther() > silent
}

// retire drops a link once a node that is stopping has had time to answer the calls on it.
func (e *endpoint) retire(l *link) {
	var wait time.Duration
	if l.answered {
		wait = drainTime
	}
	select {
	case <-time.After(wait):
	case <-e.router.life.Done():
	}
	l.drop()
}
