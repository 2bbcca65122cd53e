package cluster

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/testbed"
	"github.com/grainmill/grainmill/internal/testbed/demo"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var check = testbed.Check

// version returns a deployment of the demo app. Each mark gives it another binary.
func version(t *testing.T, mark string) client.Deployment {
	t.Helper()
	binary, err := os.ReadFile(testbed.Build(t, "../../internal/testbed/demo/plugin"))
	check(t, err)
	return client.Deployment{Name: "app.yaml", Source: []byte(demo.YAML), Binaries: []string{testbed.WriteFile(t, "plugin", string(binary)+mark)}}
}

func deploy(t *testing.T, c *client.Client) {
	t.Helper()
	_, err := c.Deploy(testbed.Context(t), version(t, ""))
	check(t, err)
}

// counters are enough to have some on every shard.
const counters = 24

func addOne(ctx context.Context, c *client.Client, counter int) (int64, error) {
	sum, err := c.Table("demo", "counters").Invoke(ctx, fmt.Sprint("c", counter), "add", client.JSON(map[string]int{"N": 1}))
	return sum.Int(), err
}

// count adds one to every counter, which must make it want.
func count(t *testing.T, c *client.Client, want int64) {
	t.Helper()
	for i := range counters {
		if sum, err := addOne(testbed.Context(t), c, i); err != nil || sum != want {
			t.Fatalf("counter %d is %d, want %d: %v", i, sum, want, err)
		}
	}
}

// keepCounting adds to other counters than count's until stop, and fails the test on any error or wrong sum.
func keepCounting(t *testing.T, c *client.Client) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var counting sync.WaitGroup
	counting.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			sum, err := addOne(testbed.Context(t), c, counters+i%counters)
			if want := int64(i/counters + 1); t.Context().Err() == nil && (err != nil || sum != want) {
				t.Errorf("call %d gave %d, want %d: %v", i, sum, want, err)
				return
			}
			time.Sleep(5 * time.Millisecond)
		}
	})
	t.Cleanup(counting.Wait)
	return func() { cancel(); counting.Wait() }
}

// refused starts a server that must fail, and say why.
func refused(t *testing.T, data, why string, flags ...string) {
	t.Helper()
	args := append([]string{"serve", "--data", data, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, flags...)
	if result := testbed.Run(t, testbed.Command(t, args...), ""); result.Code != 1 || !strings.Contains(result.Stderr, why) {
		t.Errorf("%s exited with %d, and should say %q:\n%s", flags, result.Code, why, result.Stderr)
	}
}

func remove(c *testbed.Cluster, asked *testbed.Node, node string) {
	asked.Must("", "cluster", "remove", node, "--token-file", c.TokenFile())
}
