package main

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// peerRun is one call of a peer's script, and the figures in its output. Where a pattern matches several
// lines, the highest figure counts.
type peerRun struct {
	peer    string
	args    []string
	figures map[string]string
}

var peerRuns = []peerRun{
	{"flink", []string{"w1:rocksdb:2:letter:2"}, map[string]string{"Flink RocksDB W1": `lines_per_s (\d+)`, "Flink W1 MiB": `peak_rss_mb (\d+)`}},
	{"flink", []string{"w1:hashmap:2:letter:16"}, map[string]string{"Flink heap W1": `lines_per_s (\d+)`}},
	{"flink", []string{"w2:rocksdb:2:-:4"}, map[string]string{"Flink RocksDB W2": `events_per_s (\d+)`, "Flink W2 MiB": `peak_rss_mb (\d+)`}},
	{"restate", []string{"w3"}, map[string]string{
		"Restate p50 ms": `clients=1 p50_ms ([\d.]+)`, "Restate calls/s": `clients=64 calls_per_s (\d+)`,
		"Restate start ms": `startup_to_first_reply_ms (\d+)`, "Restate idle MiB": `idle_rss_mb (\d+)`,
	}},
	{"nats", []string{"1:always"}, map[string]string{"NATS events/s": `events_per_s (\d+)`}},
	{"nats", []string{"3:always"}, map[string]string{"NATS x3 events/s": `events_per_s (\d+)`}},
}

// target is a ratio of one of our figures to a peer's.
type target struct {
	figure, peer string
	scale        float64 // of the peer's figure, for a stated baseline
	must         float64
	atMost       bool
}

var targets = []target{
	{"W1 lines/s", "Flink RocksDB W1", 1, 4, false},
	{"W1 lines/s", "Flink heap W1", 1, 0, false},
	{"W1 peak MiB", "Flink W1 MiB", 1, 1, true},
	{"W2 events/s", "Flink RocksDB W2", 1, 1, false},
	{"W2 peak MiB", "Flink W2 MiB", 1, 1, true},
	{"W3 1 client p50 ms", "Restate p50 ms", 1, 1.0 / 6, true},
	{"W3 64 clients calls/s", "Restate calls/s", 1, 10, false},
	{"W4 events/s", "NATS events/s", 1, 4, false},
	{"W4 x3 events/s", "NATS x3 events/s", 1, 2, false},
	// Siddhi is not run. Its rates are stated as multiples of Flink's W2, as once measured side by side.
	{"W5a events/s", "Flink RocksDB W2", 1.8, 0.5, false},
	{"W5b events/s", "Flink RocksDB W2", 4.4, 0.5, false},
	{"W5c events/s", "Flink RocksDB W2", 0.39, 2, false},
	{"start to first reply ms", "Restate start ms", 1, 0.5, true},
	{"idle MiB", "Restate idle MiB", 1, 0.5, true},
}

// runPeers runs those peers that the figures so far are compared with.
func (b *bench) runPeers() error {
	installed := map[string]bool{}
	for _, run := range peerRuns {
		if !slices.ContainsFunc(targets, func(t target) bool { return b.median(t.figure) > 0 && run.figures[t.peer] != "" }) {
			continue
		}
		if !installed[run.peer] {
			if _, err := b.command("bash", "bench/peers/"+run.peer+"/install.sh"); err != nil {
				return err
			}
			installed[run.peer] = true
		}
		out, err := b.command("bash", append([]string{"bench/peers/" + run.peer + "/run.sh"}, run.args...)...)
		if err != nil {
			return err
		}
		for name, pattern := range run.figures {
			best := 0.0
			for _, found := range regexp.MustCompile(pattern).FindAllStringSubmatch(out, -1) {
				figure, _ := strconv.ParseFloat(found[1], 64) // the pattern admits only numbers
				best = max(best, figure)
			}
			if best == 0 {
				return fmt.Errorf("%s gave no figure for %s:\n%s", run.peer, name, out)
			}
			b.report(name, best, strings.Join(run.args, " "))
		}
	}
	return nil
}

func (b *bench) printTargets() {
	for _, t := range targets {
		ours, theirs := b.median(t.figure), t.scale*b.median(t.peer)
		if ours == 0 || theirs == 0 {
			continue
		}
		peer, ratio, verdict := t.peer, ours/theirs, ""
		if t.scale != 1 {
			peer = fmt.Sprintf("Siddhi, stated as %gx %s", t.scale, t.peer)
		}
		if t.must > 0 {
			verdict = fmt.Sprintf("target %.3gx: MISSED", t.must)
			if t.atMost == (ratio <= t.must) {
				verdict = fmt.Sprintf("target %.3gx: met", t.must)
			}
		}
		fmt.Printf("%-26s %7.3gx %-42s %s\n", t.figure, ratio, peer, verdict)
	}
}
