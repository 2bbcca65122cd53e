package server

import (
	"slices"
	"time"

	"github.com/grainmill/grainmill/grain"
	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/meter"
)

// activity is an app as a graph, with counts. Two answers give rates if they have the same nodes and shards.
type activity struct {
	Time     int64           `json:"time"`
	Nodes    []string        `json:"nodes"`  // that answered
	Shards   int             `json:"shards"` // that they run
	Vertices []vertex        `json:"vertices"`
	Edges    []edge          `json:"edges"`
	Bounds   []float64       `json:"bounds"` // of the histograms' buckets, in seconds
	Commits  meter.Histogram `json:"commits"`
}

// vertex is a source, a topic, an action, a query or a sink. Its count is of events, or of an action's turns.
type vertex struct {
	ID         string           `json:"id"`
	Kind       string           `json:"kind"`
	Name       string           `json:"name"`
	Table      string           `json:"table,omitempty"`
	Type       string           `json:"type,omitempty"` // of a connector
	Count      uint64           `json:"count"`
	Failures   uint64           `json:"failures,omitempty"`
	Rejections uint64           `json:"rejections,omitempty"`
	Latency    *meter.Histogram `json:"latency,omitempty"`
}

// edge is a source's feed, a subscription, or the sends or publishes that have been seen.
type edge struct {
	From  string `json:"from"`
	To    string `json:"to"`
	Kind  string `json:"kind"`
	Name  string `json:"name,omitempty"` // of a subscription
	Count uint64 `json:"count"`
}

func topicID(name string) string         { return "topic/" + name }
func actionID(table, name string) string { return "action/" + table + "/" + name }

func (r *request) activity() (any, error) {
	a, err := r.app()
	if err != nil {
		return nil, err
	}
	g := grapher{app: a, parts: r.server.engine.Activity(r.ctx, a)}
	g.activity = activity{Time: time.Now().UnixMilli(), Nodes: []string{}, Vertices: []vertex{}, Edges: []edge{}, Bounds: meter.Bounds[:]}
	for _, part := range g.parts {
		g.Nodes, g.Shards = append(g.Nodes, string(part.Node)), g.Shards+len(part.Shards)
		g.Commits.Add(&part.Epochs)
		g.Commits.Add(&part.Appends)
	}
	slices.Sort(g.Nodes)
	g.addSources()
	for _, t := range a.Topics {
		count := g.sum(func(s *grain.Standing) uint64 { return s.Events[t.ID] })
		g.Vertices = append(g.Vertices, vertex{ID: topicID(t.Name), Kind: "topic", Name: t.Name, Count: count})
	}
	for _, s := range a.Subscriptions {
		count := g.sum(func(now *grain.Standing) uint64 { return now.Taken[s.ID] })
		g.Edges = append(g.Edges, edge{topicID(s.Topic), actionID(s.Table, s.Action), "subscription", s.Name, count})
	}
	for _, action := range a.Actions {
		if g.shows(action) {
			g.addAction(action)
		}
	}
	return g.activity, nil
}

type grapher struct {
	activity
	app   *app.App
	parts []engine.Activity
}

func (g *grapher) sum(count func(*grain.Standing) uint64) (total uint64) {
	for _, part := range g.parts {
		for _, standing := range part.Shards {
			total += count(standing)
		}
	}
	return total
}

// shows leaves out the actions in which connectors keep their own books.
func (g *grapher) shows(x *app.Action) bool {
	return x.Table != app.SourceTable && (x.Type != app.TypeSink ||
		slices.ContainsFunc(g.app.Subscriptions, func(s *app.Subscription) bool { return s.Table == x.Table && s.Action == x.Name }))
}

func (g *grapher) addSources() {
	for _, s := range g.app.Sources {
		v, to := vertex{ID: "source/" + s.Name, Kind: "source", Name: s.Name, Type: string(s.Type)}, topicID(s.Topic)
		for _, part := range g.parts {
			v.Count += part.Sources[s.Name]
		}
		if s.Action != "" {
			to = actionID(s.Table, s.Action)
		}
		g.Vertices, g.Edges = append(g.Vertices, v), append(g.Edges, edge{From: v.ID, To: to, Kind: "feed", Count: v.Count})
	}
}

func (g *grapher) addAction(x *app.Action) {
	var work grain.Work
	for _, part := range g.parts {
		if own := part.Work[x.ID]; own != nil {
			work.Add(own)
		}
	}
	v := vertex{
		ID: actionID(x.Table, x.Name), Kind: "action", Name: x.Name, Table: x.Table,
		Count: work.Turns, Failures: work.Failures, Rejections: work.Rejections, Latency: &work.Latency,
	}
	declared := append([]string{x.ErrorTopic}, x.KeepsTime...)
	if x.Query != nil {
		v.Kind = "query"
	}
	for _, sink := range g.app.Sinks {
		if sink.Table() == x.Table {
			v.Kind, v.Name, v.Type, declared = "sink", sink.Name, string(sink.Type), append(declared, sink.ResponseTopic)
		}
	}
	g.Vertices = append(g.Vertices, v)
	for _, to := range g.app.Topics {
		if n := work.Flows[to.ID]; n > 0 || slices.Contains(declared, to.Name) {
			g.Edges = append(g.Edges, edge{From: v.ID, To: topicID(to.Name), Kind: "publish", Count: n})
		}
	}
	for _, to := range g.app.Actions {
		if n := work.Flows[to.ID]; n > 0 && g.shows(to) {
			g.Edges = append(g.Edges, edge{From: v.ID, To: actionID(to.Table, to.Name), Kind: "send", Count: n})
		}
	}
}
