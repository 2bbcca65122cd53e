package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/grainmill/grainmill/internal/testbed"
)

// Each fault has ended when it returns, though the cluster may not have recovered.
var faults = []struct {
	name   string
	inject func(*world)
}{
	{"SIGKILL", (*world).kill},
	{"SIGKILL of several", (*world).killSeveral},
	{"SIGTERM", (*world).terminate},
	{"SIGSTOP", (*world).freeze},
	{"partition", (*world).partition},
	{"one-way partition", (*world).partitionOneWay},
	{"leader there and back", (*world).bounce},
	{"join or remove", (*world).resize},
	{"replace a dead node", (*world).replace},
	{"deploy", (*world).redeploy},
}

func (w *world) anyNode() *testbed.Node { return w.members[w.random.IntN(len(w.members))] }

// linger lets a fault last for less than an election, or for longer.
func (w *world) linger() { time.Sleep(time.Duration(w.random.IntN(2200)) * time.Millisecond) }

func (w *world) kill() {
	n := w.anyNode()
	n.Kill()
	w.linger()
	n.Restart()
}

// killSeveral takes away a majority, or all.
func (w *world) killSeveral() {
	victims := w.random.Perm(len(w.members))[w.random.IntN(2):]
	for _, i := range victims {
		w.members[i].Kill()
	}
	for _, i := range victims {
		w.members[i].Restart()
	}
}

func (w *world) terminate() {
	n := w.anyNode()
	n.Stop()
	n.Restart()
}

func (w *world) freeze() {
	n := w.anyNode()
	n.Signal(syscall.SIGSTOP)
	w.linger()
	n.Signal(syscall.SIGCONT)
}

func isolating(n *testbed.Node) func(flow) bool {
	return func(f flow) bool { return f.from == n || f.to == n }
}

// partition cuts a node off from all others, or from one.
func (w *world) partition() {
	order := w.random.Perm(len(w.members))
	a, b := isolating(w.members[order[0]]), isolating(w.members[order[1]])
	w.cutForAWhile(a, func(f flow) bool { return a(f) && b(f) })
}

// partitionOneWay leaves a node mute, deaf, unable to call or unable to be called.
func (w *world) partitionOneWay() {
	n := w.anyNode()
	w.cutForAWhile(
		func(f flow) bool { return f.from == n },
		func(f flow) bool { return f.to == n },
		func(f flow) bool { return f.dialer == n },
		func(f flow) bool { return f.dialer != n && isolating(n)(f) },
	)
}

func (w *world) cutForAWhile(choices ...func(flow) bool) {
	w.network.partition(choices[w.random.IntN(len(choices))])
	if w.linger(); w.random.IntN(2) == 0 {
		w.network.reset()
	}
	w.network.partition(nil)
}

// bounce cuts off a shard's leader until another leads, and repeats that until the same process has got it back.
func (w *world) bounce() {
	shard, giveUp := w.random.IntN(4), time.Now().Add(testbed.Patience)
	for leader := w.cluster.Settle().Shards[shard].Leader; time.Now().Before(giveUp); {
		n := w.cluster.Node(leader)
		witness := w.members[(slices.Index(w.members, n)+1)%len(w.members)]
		w.network.partition(isolating(n))
		testbed.Eventually(w.t, "another leader", func() bool {
			status, err := witness.Status(w.t.Context())
			return err == nil && status.Shards[shard].Leader != "" && status.Shards[shard].Leader != n.ID
		})
		w.network.partition(nil)
		if leader = w.cluster.Settle().Shards[shard].Leader; leader == n.ID {
			return
		}
	}
	w.t.Fatalf("shard %d never returns to a leader that was cut off", shard)
}

// resize keeps to between three and five nodes. Another fault may strike while the shards move.
func (w *world) resize() {
	if len(w.members) == 3 || len(w.members) == 4 && w.random.IntN(3) == 0 {
		w.join()
		return
	}
	n := w.anyNode()
	w.remove(n)
	if code := n.Wait(); code != 0 {
		w.t.Errorf("a removed node exited with %d", code)
	}
	check(w.t, os.RemoveAll(n.Data))
}

func (w *world) replace() {
	w.cluster.Settle() // or the node might be one of a shard's two voters
	n := w.anyNode()
	n.Kill()
	check(w.t, os.RemoveAll(n.Data))
	if w.random.IntN(2) == 0 {
		w.join()
		w.remove(n)
	} else {
		w.remove(n)
		w.join()
	}
}

// redeploy switches an app to another version, at times with another binary, and at times during another fault.
func (w *world) redeploy() {
	a := w.apps[w.random.IntN(len(w.apps))]
	if w.random.IntN(3) == 0 {
		binary, err := os.ReadFile(a.plugin)
		check(w.t, err)
		a.plugin = filepath.Join(w.t.TempDir(), "plugin")
		check(w.t, os.WriteFile(a.plugin, fmt.Append(binary, a.versions), 0o700))
	}
	d, deployed := a.next(true), make(chan error, 1)
	go func() { deployed <- w.deploy(d) }()
	if also := w.random.IntN(6); also < 3 {
		time.Sleep(time.Duration(w.random.IntN(400)) * time.Millisecond)
		[]func(){w.kill, w.terminate, w.partition}[also]()
	}
	check(w.t, <-deployed)
}
