package testbed

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/grainmill/grainmill/client"
	"github.com/grainmill/grainmill/internal/auth"
)

// Cluster is server processes that have joined each other. They all have one admin token.
type Cluster struct {
	// Nodes are in the order in which they joined. Those that have ended stay.
	Nodes []*Node

	t         testing.TB
	token     string
	tokenFile string
	flags     []string
	options   []client.Option
}

// Node is a process of a Cluster.
type Node struct {
	*Server
	ID string
	// Flags are added to the cluster's at each start.
	Flags []string

	cluster *Cluster
}

// StartCluster starts nodes with flags such as "--shards", "4", and waits until they have settled.
func StartCluster(t testing.TB, nodes int, flags ...string) *Cluster {
	t.Helper()
	c := NewCluster(t, flags)
	for range nodes {
		c.Add()
	}
	c.Settle()
	return c
}

// NewCluster returns a cluster with no nodes yet. Its clients will have the options.
func NewCluster(t testing.TB, flags []string, options ...client.Option) *Cluster {
	token := auth.NewSecret()
	return &Cluster{
		t: t, token: token, tokenFile: WriteFile(t, "admin.token", token), flags: flags,
		options: slices.Clip(append([]client.Option{client.WithToken(token)}, options...)),
	}
}

// Add starts a node, which founds the cluster or joins it.
func (c *Cluster) Add(flags ...string) *Node {
	c.t.Helper()
	n := c.NewNode(flags...)
	n.Restart()
	return n
}

// NewNode lists a node without starting it, so that its directory and addresses can be changed first.
func (c *Cluster) NewNode(flags ...string) *Node {
	n := &Node{Flags: flags, cluster: c, Server: &Server{
		Data: filepath.Join(c.t.TempDir(), "data"), Addr: FreeAddr(c.t), HTTPAddr: FreeAddr(c.t), PeerAddr: FreeAddr(c.t), t: c.t,
	}}
	c.Nodes = append(c.Nodes, n)
	return n
}

// Restart starts a node that has ended again, on the same data and ports. It does not wait for a majority.
func (n *Node) Restart() {
	n.t.Helper()
	c := n.cluster
	args := slices.Concat([]string{"serve", "--peer", n.PeerAddr, "--admin-token-file", c.tokenFile}, c.flags, n.Flags)
	if members := c.Addrs(); n.ID == "" && members != "" {
		args = append(args, "--join", members)
	}
	if n.Server.Restart(args...); n.ID == "" {
		status, err := n.Status(Context(n.t))
		Check(n.t, err)
		n.ID = status.Self
	}
}

// Client returns a client that is given this node's address, and holds the admin token.
func (n *Node) Client(options ...client.Option) *client.Client {
	n.t.Helper()
	return Dial(n.t, n.Addr, append(n.cluster.options, options...)...)
}

// Status returns the cluster as this node sees it.
func (n *Node) Status(ctx context.Context) (client.Cluster, error) {
	c, err := client.Dial(n.Addr, n.cluster.options...)
	if err != nil {
		return client.Cluster{}, err
	}
	defer c.Close(ctx)
	return c.Cluster(ctx)
}

// Running returns the nodes whose processes have not ended.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Process == nil || n.Ended() })
}

// Node returns the node with an id, or nil.
func (c *Cluster) Node(id string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.ID == id }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}

// Addrs returns the gRPC addresses of the running nodes, as --server and --join take them.
func (c *Cluster) Addrs() string {
	var addrs []string
	for _, n := range c.Running() {
		addrs = append(addrs, n.Addr)
	}
	return strings.Join(addrs, ",")
}

// Token returns the admin token.
func (c *Cluster) Token() string { return c.token }

// TokenFile returns the path of a file with the admin token.
func (c *Cluster) TokenFile() string { return c.tokenFile }

// Client returns a client that is given all running nodes, and holds the admin token.
func (c *Cluster) Client(options ...client.Option) *client.Client {
	c.t.Helper()
	return Dial(c.t, c.Addrs(), append(c.options, options...)...)
}

// Settle waits until every running node finds the cluster settled, and returns what the last of them sees.
// That cannot happen while a member is down.
func (c *Cluster) Settle() (status client.Cluster) {
	c.t.Helper()
	unsettled := func(n *Node) bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
		defer cancel()
		var err error
		status, err = n.Status(ctx)
		return err != nil || !status.Settled() || len(status.Nodes) != len(c.Running())
	}
	for deadline := time.Now().Add(Patience); slices.ContainsFunc(c.Running(), unsettled); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("the cluster does not settle: %+v", status)
		}
	}
	return status
}
