// Package trial runs a cluster on one machine, as child processes, for trying it out.
package trial

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/plural"
)

// The defaults and limits of a Config.
const (
	defaultNodes = 3
	maxNodes     = 9
	DefaultPort  = 5056
	// PortStep lies between the ports of one node and the next.
	PortStep = 100
)

// Config describes a cluster. A zero is what Dir had before, or else the default.
type Config struct {
	Dir                 string
	Nodes, Port, Shards int
	Log                 io.Writer // takes what the nodes write, a line at a time
}

// Cluster is the nodes that have been started.
type Cluster struct {
	Nodes     []*Node
	Token     string
	TokenFile string
	// Ended yields each node once its process has ended.
	Ended chan *Node
}

// Start returns once every node listens. If one cannot, it stops the others.
func Start(ctx context.Context, config Config) (*Cluster, error) {
	c := &Cluster{TokenFile: filepath.Join(config.Dir, "admin.token"), Ended: make(chan *Node, maxNodes)}
	if err := config.complete(); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	token, err := os.ReadFile(c.TokenFile)
	if errors.Is(err, fs.ErrNotExist) {
		token = []byte(auth.NewSecret() + "\n")
		err = os.WriteFile(c.TokenFile, token, 0o600)
	}
	if c.Token = strings.TrimSpace(string(token)); err != nil {
		return nil, err
	}
	// The nodes that have data go first, so that a new one joins them and never founds a second cluster.
	var old, fresh []int
	for number := 1; number <= config.Nodes; number++ {
		if config.hasData(number) {
			old = append(old, number)
		} else {
			fresh = append(fresh, number)
		}
	}
	for _, number := range slices.Concat(old, fresh) {
		n := config.node(number, c.TokenFile, c.Addrs())
		err := n.start(ctx, config.Log, c.Ended)
		if err == nil {
			c.Nodes = append(c.Nodes, n)
			err = os.WriteFile(config.portFile(), fmt.Appendln(nil, config.Port), 0o600)
		}
		if err != nil && !errors.Is(err, errRemoved) {
			c.Stop()
			return nil, err
		}
	}
	if len(c.Nodes) == 0 {
		return nil, fmt.Errorf("every node of %s has been removed from its cluster", config.Dir)
	}
	slices.SortFunc(c.Nodes, func(a, b *Node) int { return a.Number - b.Number })
	return c, nil
}

func (c *Config) dataOf(number int) string { return filepath.Join(c.Dir, fmt.Sprint("node", number)) }
func (c *Config) portFile() string         { return filepath.Join(c.Dir, "port") }

func (c *Config) hasData(number int) bool {
	entries, _ := os.ReadDir(c.dataOf(number)) // the node will say if it cannot be read
	return len(entries) > 0
}

// complete fills in the zeros, and checks the rest against what the directory has.
func (c *Config) complete() error {
	had := maxNodes
	for had > 0 && !c.hasData(had) {
		had--
	}
	stored, _ := os.ReadFile(c.portFile()) // a new directory has none
	port, err := strconv.Atoi(strings.TrimSpace(string(stored)))
	if err != nil {
		port = DefaultPort
	} else if had > 0 && c.Port != 0 && c.Port != port {
		return fmt.Errorf("the nodes in %s look for each other from port %d on: leave out --port", c.Dir, port)
	}
	if c.Port == 0 {
		c.Port = port
	}
	if c.Nodes == 0 && had > 0 {
		c.Nodes = had
	} else if c.Nodes == 0 {
		c.Nodes = defaultNodes
	}
	switch {
	case c.Nodes < 1 || c.Nodes > maxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", maxNodes)
	case c.Nodes < had:
		return fmt.Errorf("%s has %s: leave out --nodes, and take one out with `grainmill cluster remove`", c.Dir, plural.Of(had, "node"))
	case c.Port < 1 || c.Port > 65533-PortStep*(c.Nodes-1):
		return fmt.Errorf("--port must be from 1 to %d, as each node's ports are %d above those of the one before", 65533-PortStep*(c.Nodes-1), PortStep)
	}
	return nil
}

// Members returns the nodes that have not been removed. One that was removed while it was down hears of it only after its start.
func (c *Cluster) Members() []*Node { return slices.DeleteFunc(slices.Clone(c.Nodes), (*Node).Removed) }

// Addrs returns the members' gRPC addresses, separated by commas.
func (c *Cluster) Addrs() string {
	var addrs []string
	for _, n := range c.Members() {
		addrs = append(addrs, n.GRPC)
	}
	return strings.Join(addrs, ",")
}

// Stop returns once every node has ended.
func (c *Cluster) Stop() {
	var stopping sync.WaitGroup
	for _, n := range c.Nodes {
		stopping.Go(n.stop)
	}
	stopping.Wait()
}
