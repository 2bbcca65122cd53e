package client_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

const loadKeys = 6

// load uses one client in every way at once, and fails the test at any error.
type load struct {
	t *testing.T
	c *client.Client

	stopping atomic.Bool
	writers  sync.WaitGroup
	steps    []*atomic.Int64 // of each writer
	slowest  atomic.Int64

	appended, followed atomic.Int64
	invoked            [loadKeys]int64
	mu                 sync.Mutex
	watched            map[string]int64
}

func startLoad(ctx context.Context, t *testing.T, c *client.Client) *load {
	l := &load{t: t, c: c, watched: map[string]int64{}}
	ctx, cancel := context.WithCancel(ctx)
	var readers sync.WaitGroup
	t.Cleanup(func() { cancel(); l.writers.Wait(); readers.Wait() })
	adds, counters := c.Topic("demo", "adds"), c.Table("demo", "counters")
	l.repeat(ctx, "append", func() error {
		events := make([]client.Event, loadKeys)
		for i := range events { // each key is first in turn
			key := (i + int(l.appended.Load())) % loadKeys
			events[i] = client.Event{Key: fmt.Sprint("appended", key), Payload: addition(1), Headers: map[string]string{"round": fmt.Sprint(l.appended.Load())}}
		}
		defer l.appended.Add(1)
		return adds.Append(ctx, events...)
	})
	for i := range loadKeys {
		l.repeat(ctx, "invoke", func() error {
			l.invoked[i]++
			reply, err := counters.Invoke(ctx, fmt.Sprint("invoked", i), "add", addition(1))
			if err == nil && reply.Int() != l.invoked[i] {
				err = fmt.Errorf("call %d gave %v", l.invoked[i], reply)
			}
			return err
		})
	}
	l.repeat(ctx, "wait", func() error { return c.Wait(ctx, "quiet") })
	readers.Go(func() {
		rounds := map[string]int{}
		for e, err := range adds.Follow(ctx, client.Oldest()) {
			if err == nil && e.Headers["round"] != strconv.Itoa(rounds[e.Key]) {
				err = fmt.Errorf("%s has round %s in the place of %d", e.Key, e.Headers["round"], rounds[e.Key])
			}
			if l.failed(ctx, "follow", err) {
				return
			}
			rounds[e.Key]++
			l.followed.Add(1)
		}
	})
	readers.Go(func() {
		for change, err := range counters.Watch(ctx) {
			if l.failed(ctx, "watch", err) {
				return
			}
			l.mu.Lock()
			l.watched[change.Key] = change.Value.Int()
			l.mu.Unlock()
		}
	})
	return l
}

func (l *load) failed(ctx context.Context, what string, err error) bool {
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		l.t.Errorf("%s: %v", what, err)
	}
	return err != nil
}

func (l *load) repeat(ctx context.Context, what string, step func() error) {
	steps := new(atomic.Int64)
	l.steps = append(l.steps, steps)
	l.writers.Go(func() {
		for tick := time.Tick(10 * time.Millisecond); !l.stopping.Load(); <-tick {
			began := time.Now()
			if l.failed(ctx, what, step()) {
				return
			}
			l.slowest.Store(max(l.slowest.Load(), int64(time.Since(began))))
			steps.Add(1)
		}
	})
}

// goesOn waits until every writer has made a round of all keys, and the readers have seen it.
func (l *load) goesOn(after string) {
	l.t.Helper()
	for _, steps := range l.steps {
		want := steps.Load() + loadKeys
		testbed.Eventually(l.t, "calls after "+after, func() bool { return steps.Load() >= want || l.t.Failed() })
	}
	rounds := l.appended.Load()
	testbed.Eventually(l.t, "readers after "+after, func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.followed.Load() >= rounds*loadKeys && l.watched["appended0"] >= rounds || l.t.Failed()
	})
	if l.t.Failed() {
		l.t.FailNow()
	}
	l.t.Logf("the slowest call after %s took %v", after, time.Duration(l.slowest.Swap(0)).Round(time.Millisecond))
}

// verify ends the load, and checks that everything took effect once.
func (l *load) verify(ctx context.Context) {
	l.t.Helper()
	l.stopping.Store(true)
	l.writers.Wait()
	check(l.t, l.c.Wait(ctx, "demo"))
	want, got := map[string]int64{}, map[string]int64{}
	for i, calls := range l.invoked {
		want[fmt.Sprint("invoked", i)], want[fmt.Sprint("appended", i)] = calls, l.appended.Load()
	}
	for _, grain := range collect(l.t, l.c.Table("demo", "counters").Scan(ctx, client.Range{})) {
		got[grain.Key] = grain.Value.Int()
	}
	if !maps.Equal(got, want) {
		l.t.Fatalf("the counters are %v, want %v", got, want)
	}
	testbed.Eventually(l.t, "the readers to have everything", func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return l.followed.Load() == l.appended.Load()*loadKeys && maps.Equal(l.watched, want) || l.t.Failed()
	})
}

// deployDemo also deploys an app that is left alone, so that a wait for it ends under load.
func deployDemo(t *testing.T, cluster *testbed.Cluster) {
	quiet := testbed.WriteFile(t, "app.yaml", "app_name: quiet\ntopics: [{topic_name: t}]\n")
	for _, app := range []string{testbed.DemoApp(t), quiet} {
		cluster.Nodes[0].Must("", "deploy", app, "--token-file", cluster.TokenFile())
	}
}

// The client is given one node, which leads a shard and carries its streams when it is struck.
func TestFailover(t *testing.T) {
	t.Parallel()
	for name, signal := range map[string]syscall.Signal{"SIGKILL": syscall.SIGKILL, "SIGTERM": syscall.SIGTERM, "SIGSTOP": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cluster := testbed.StartCluster(t, 3, "--shards", "3")
			deployDemo(t, cluster)
			ctx, victim := testbed.Context(t), cluster.Nodes[0]
			l := startLoad(ctx, t, victim.Client())
			l.goesOn("the start")
			if victim.Signal(signal); signal == syscall.SIGSTOP { // it may answer a probe before all its threads have stopped
				_, err := syscall.Wait4(victim.PID(), nil, syscall.WUNTRACED, nil)
				check(t, err)
			}
			_, err := l.c.DropDead(ctx, "demo", client.DeadSelection{All: true})
			if signal != syscall.SIGTERM { // which may strike during the one attempt
				check(t, err)
			}
			l.goesOn(name)
			l.verify(ctx)
		})
	}
}

func TestNodeCutOff(t *testing.T) {
	t.Parallel()
	cluster := testbed.NewCluster(t, []string{"--shards", "3"})
	var ports []*relay
	for range 3 {
		n := cluster.NewNode()
		ports = append(ports, startRelay(t, n.PeerAddr))
		n.Flags = []string{"--advertise", ports[len(ports)-1].addr}
		n.Restart()
	}
	cluster.Settle()
	deployDemo(t, cluster)
	ctx, victim := testbed.Context(t), cluster.Nodes[0]
	l := startLoad(ctx, t, victim.Client())
	l.goesOn("the start")
	ports[0].silence("")
	for _, port := range ports[1:] {
		port.silence("from-" + victim.ID)
	}
	l.goesOn("the cut")
	l.verify(ctx)
}
