package server

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/meter"
	"github.com/grainmill/grainmill/internal/shard"
)

// metrics shows the apps that the caller may read, and the node itself if that is all of them.
func (r *request) metrics() (any, error) {
	who, registry := callerOf(r.ctx), prometheus.NewRegistry()
	registry.MustRegister(scrape(func(to samples) {
		for _, a := range r.server.engine.Apps() {
			if who.Covers(a.Name) {
				to.with("app", a.Name).app(r.ctx, r.server.engine, a)
			}
		}
	}))
	if who.Covers(auth.AllApps) {
		registry.MustRegister(scrape(func(to samples) { to.node(r.server.engine, r.server.config.Data) }),
			collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return r.delegate(promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}))
}

// scrape is a collector that reads its numbers when it is asked.
type scrape func(samples)

func (scrape) Describe(chan<- *prometheus.Desc)       {}
func (s scrape) Collect(out chan<- prometheus.Metric) { s(samples{out: out}) }

// samples writes metrics that share some labels.
type samples struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s samples) with(namesAndValues ...string) samples {
	labels := prometheus.Labels{}
	maps.Copy(labels, s.labels)
	for pair := range slices.Chunk(namesAndValues, 2) {
		labels[pair[0]] = strings.ToValidUTF8(pair[1], "\uFFFD")
	}
	return samples{s.out, labels}
}

func (s samples) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("grainmill_"+name, help, nil, s.labels)
}

// put writes a counter if the name ends in _total, and else a gauge.
func put[N int | int64 | uint64 | float64](s samples, name string, n N, help string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), kind, float64(n))
}

func (s samples) flag(name string, on bool, help string) {
	n := 0
	if on {
		n = 1
	}
	put(s, name, n, help)
}

func (s samples) histogram(name string, h meter.Histogram, help string) (count uint64) {
	buckets := map[float64]uint64{}
	for i, n := range h.Counts {
		if count += n; i < len(meter.Bounds) {
			buckets[meter.Bounds[i]] = count
		}
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), count, h.Seconds, buckets)
	return count
}

func (s samples) app(ctx context.Context, e *engine.Engine, a *app.App) {
	own, _ := e.OwnActivity(ctx, a.ID) // only another node's can fail
	put(s, "app_version", a.Version, "The version of the app that this node knows.")
	s.flag("app_running", own.Running, "Whether this node can run the app's handlers.")
	const commitHelp = "Time from proposing a write to its being on disk and applied."
	s.with("kind", "epoch").histogram("commit_seconds", own.Epochs, commitHelp)
	s.with("kind", "append").histogram("commit_seconds", own.Appends, commitHelp)
	for _, action := range a.Actions {
		if work := cmp.Or(own.Work[action.ID], new(grain.Work)); action.Table != app.SourceTable || work.Turns+work.Failures > 0 {
			s.with("table", action.Table, "action", action.Name).action(a, work)
		}
	}
	for _, source := range a.Sources {
		put(s.with("source", source.Name), "source_events_total", own.Sources[source.Name], "Events that a source has read.")
	}
	for name, n := range own.Counters {
		put(s.with("name", name), "handler_total", n, "A counter of the app's handlers.")
	}
	for name, n := range own.Gauges {
		put(s.with("name", name), "handler_value", n, "A gauge of the app's handlers.")
	}
	for id, standing := range own.Shards {
		s.with("shard", shard.Label(id)).standing(a, standing)
	}
}

func (s samples) action(a *app.App, work *grain.Work) {
	put(s, "turns_total", work.Turns, "Turns that have ended for good.")
	put(s, "turn_failures_total", work.Failures, "Attempts that failed.")
	put(s, "turn_rejections_total", work.Rejections, "Turns that rejected their message.")
	s.histogram("turn_seconds", work.Latency, "Time in the handler. Each sample counts for the turns since the one before.")
	for _, to := range a.Actions {
		if n, ok := work.Flows[to.ID]; ok {
			put(s.with("to_table", to.Table, "to_action", to.Name), "sends_total", n, "Sends and calls from one action to another.")
		}
	}
	for _, to := range a.Topics {
		if n, ok := work.Flows[to.ID]; ok {
			put(s.with("topic", to.Name), "publishes_total", n, "Events that an action has published.")
		}
	}
}

func (s samples) standing(a *app.App, now *grain.Standing) {
	put(s, "parked_messages", now.Parked, "Messages that wait on disk at slow or blocked grains.")
	put(s, "blocked_grains", now.Blocked, "Grains whose first message keeps failing.")
	put(s, "dead_letters", now.Dead, "Messages that were set aside.")
	for _, t := range a.Topics {
		topic := s.with("topic", t.Name)
		put(topic, "topic_events", now.Events[t.ID], "Events ever logged in a topic's shard.")
		put(topic, "topic_bytes", now.Bytes[t.ID], "Bytes ever logged in a topic's shard.")
	}
	for _, sub := range a.Subscriptions {
		put(s.with("topic", sub.Topic, "table", sub.Table, "action", sub.Action, "subscription", sub.Name),
			"lag_events", now.Lag[sub.ID], "Events that a subscription or a sink has yet to take.")
	}
}

func (s samples) node(e *engine.Engine, dir string) {
	disk, node := e.Disk(), e.Node()
	s.flag("ready", e.Ready(), "Whether this node can serve its apps.")
	put(s, "disk_written_bytes_total", disk.Written.Load(), "Bytes written to the data directory.")
	syncs := s.histogram("disk_sync_seconds", disk.Syncs.Read(), "Time that a sync takes.")
	put(s, "disk_syncs_total", syncs, "Syncs of files and directories.")
	if usage, err := disk.GetDiskUsage(dir); err == nil {
		put(s, "disk_free_bytes", usage.AvailBytes, "Space left on the data directory's filesystem.")
	}
	for id, health := range node.Mesh.Health() {
		if id != node.ID() {
			s.with("peer", string(id)).flag("peer_up", health.Up, "Whether another node answers this one.")
		}
	}
	replicas, logs := node.Replicas()
	s.with("db", "raft").pebble(logs)
	for _, r := range replicas {
		raft := s.with("shard", shard.Label(r.ID))
		raft.flag("raft_leader", r.Leads, "Whether this node leads the shard.")
		raft.flag("raft_has_leader", r.HasLeader, "Whether this node knows a leader of the shard.")
		put(raft, "raft_term", r.Term, "The current term. It grows with each election.")
		put(raft, "raft_last_index", r.LastIndex, "The last entry in this replica's log.")
		put(raft, "raft_commit_index", r.Committed, "The last entry known to be committed.")
		put(raft, "raft_applied_index", r.Applied, "The last entry applied to this replica's state.")
		s.with("db", shard.Label(r.ID)).pebble(r.State)
	}
}

func (s samples) pebble(m *pebble.Metrics) {
	put(s, "pebble_disk_bytes", m.DiskSpaceUsage(), "Space that a database takes.")
	put(s, "pebble_memtable_bytes", m.MemTable.Size, "Memory in memtables.")
	put(s, "pebble_flushes_total", m.Flush.Count, "Flushes of memtables.")
	put(s, "pebble_compactions_total", m.Compact.Count, "Compactions.")
	put(s, "pebble_compaction_debt_bytes", m.Compact.EstimatedDebt, "Bytes that compactions have yet to rewrite.")
	put(s, "pebble_l0_sublevels", int(m.Levels[0].Sublevels), "Depth of level 0. Writes stall when it is too deep.")
	put(s, "pebble_read_amplification", m.ReadAmp(), "Tables that a read may have to look in.")
	put(s, "pebble_cache_hits_total", m.BlockCache.Hits, "Hits in the block cache, which a node's shards share.")
	put(s, "pebble_cache_misses_total", m.BlockCache.Misses, "Misses in the block cache, which a node's shards share.")
}
