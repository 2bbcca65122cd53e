package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
)

var (
	seed       = flag.Uint64("seed", 1, "the seed of the faults and the requests")
	faultCount = flag.Int("faults", len(faults), "how many faults to inject; by default one of each kind")
)

func TestMain(m *testing.M) { testbed.Main(m) }

// world is a cluster, its network and the clients of its members.
type world struct {
	t       *testing.T
	random  *rand.Rand // for the test's own goroutine
	cluster *testbed.Cluster
	network *network
	apps    []*deployable
	load    *load

	mu      sync.Mutex
	clients map[*testbed.Node]*client.Client
	members []*testbed.Node
}

func TestFaults(t *testing.T) {
	w := &world{
		t: t, random: rand.New(rand.NewPCG(*seed, 0)), cluster: testbed.NewCluster(t, []string{"--shards", "4"}), network: newNetwork(t),
		clients: map[*testbed.Node]*client.Client{},
	}
	plugin := testbed.Build(t, "./testdata/plugin")
	for _, path := range []string{"../../samples/bank/app.yaml", "../../samples/wordcount/app.yaml", "testdata/timers.yaml"} {
		source, err := os.ReadFile(path)
		check(t, err)
		w.apps = append(w.apps, &deployable{source: source, plugin: plugin})
	}
	for range 3 {
		w.join()
	}
	w.cluster.Settle()
	for _, a := range w.apps {
		check(t, w.deploy(a.next(false)))
	}
	w.load = startLoad(w)

	began, counts, order := time.Now(), map[string]int{}, []int(nil)
	for i := 0; i < *faultCount && !t.Failed(); i++ {
		if len(order) == 0 {
			order = w.random.Perm(len(faults))
		}
		f := faults[order[0]]
		t.Logf("%6.1f s: fault %d, on %d nodes: %s", time.Since(began).Seconds(), i+1, len(w.members), f.name)
		f.inject(w)
		counts[f.name]++
		if order = order[1:]; w.random.IntN(2) == 0 { // otherwise the next fault strikes during the recovery
			w.load.awaitProgress()
		}
	}
	if w.load.awaitProgress(); t.Failed() {
		w.load.stop()
		return
	}
	w.cluster.Settle()
	w.load.finish()
	w.cluster.Settle()
	for _, n := range w.members {
		n.Stop()
	}
	compareReplicas(t, w.members)
	t.Logf("seed %d, in %.0f s: %v", *seed, time.Since(began).Seconds(), counts)
}

var check = testbed.Check

func (w *world) join() *testbed.Node {
	n := w.cluster.NewNode()
	n.Flags = []string{"--advertise", w.network.front(n)}
	n.Restart()
	w.network.learn(n)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members, w.clients[n] = append(w.members, n), n.Client()
	return n
}

// remove asks any member until the node is none.
func (w *world) remove(n *testbed.Node) {
	check(w.t, w.persist(testbed.Context(w.t), 5*time.Second, func(ctx context.Context, c *client.Client) error {
		if err := c.RemoveNode(ctx, n.ID); !errors.Is(err, client.ErrNotFound) {
			return err
		}
		return nil
	}))
	w.mu.Lock()
	defer w.mu.Unlock()
	w.members = slices.DeleteFunc(w.members, func(m *testbed.Node) bool { return m == n })
	go w.clients[n].Close(w.t.Context())
	delete(w.clients, n)
}

// persist makes attempts, each at any member, until one has an outcome. So a member that is cut off, or has
// just woken, is asked too.
func (w *world) persist(ctx context.Context, patience time.Duration, attempt func(context.Context, *client.Client) error) error {
	for {
		w.mu.Lock()
		c := w.clients[w.members[rand.IntN(len(w.members))]]
		w.mu.Unlock()
		brief, cancel := context.WithTimeout(ctx, patience)
		err := attempt(brief, c)
		cancel()
		unknown := errors.Is(err, client.ErrUnavailable) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, client.ErrClosed)
		if !unknown || ctx.Err() != nil {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// deployable makes versions of an app that differ, and behave alike.
type deployable struct {
	source   []byte
	plugin   string
	versions int
}

func (a *deployable) next(spare bool) client.Deployment {
	a.versions++
	source := slices.Clone(a.source)
	if spare {
		source = fmt.Appendf(source, "  - table_name: spare%d\n", a.versions)
	}
	return client.Deployment{Name: "app.yaml", Source: source, Binaries: []string{a.plugin}}
}

func (w *world) deploy(d client.Deployment) error {
	return w.persist(testbed.Context(w.t), 20*time.Second, func(ctx context.Context, c *client.Client) error {
		_, err := c.Deploy(ctx, d)
		return err
	})
}
