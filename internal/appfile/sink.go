package appfile

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/mapper"
)

// attemptMargin is how much longer a sink's turn may take than its call.
const attemptMargin = 10 * time.Second

func (l *loader) readSinks(n node) {
	seen := names{}
	for _, item := range n.list() {
		m := item.mapping("a sink")
		s := &app.Sink{
			Name: seen.unique(m.require("sink_name"), "sink"),
			Type: app.ConnectorType(m.require("type").oneOf(
				string(app.GRPC), string(app.GRPCCall), string(app.ServiceResponse), string(app.HTTP), string(app.Log))),
			Topic: m.require("topic_name").topicRef(func(*app.Topic) {}),
			Map:   readMap(m.get("map"), true),
		}
		if s.Type == "" { // which keys it takes is unknown
			m.entries = nil
		}
		m.noun += " of type " + string(s.Type)
		l.readSinkKeys(m, s)
		l.addSink(m, s)
		m.done()
	}
}

func (l *loader) readSinkKeys(m *mapping, s *app.Sink) {
	switch s.Type {
	case app.Log:
		s.Prefix, s.Priority = cmp.Or(m.get("prefix").text(), s.Name+": "), cmp.Or(m.get("priority").oneOf("debug", "info", "warn", "error"), "info")
		s.Map.Bare = s.Map.Bare || !m.get("map").exists()
	case app.ServiceResponse:
		s.Source = m.require("source_name").name()
		if id := m.get("message_id"); !id.looksLikeTemplate() {
			s.MessageID = id.text()
		}
	case app.HTTP:
		readEndpoint(m, s)
		s.Method = cmp.Or(strings.ToUpper(m.get("method").oneOf("post", "put", "patch", "delete")), http.MethodPost)
		if s.Username, s.Password = m.get("username").secretText(), m.get("password").secretText(); s.Password != "" {
			m.require("username")
		}
	case app.GRPC:
		readEndpoint(m, s)
		readChannel(m, s)
		s.Streaming = m.get("streaming").flag(false)
	case app.GRPCCall:
		readEndpoint(m, s)
		readChannel(m, s)
		s.ResponseTopic, s.ResponseMap = m.require("response_topic").name(), readMap(m.get("response_map"), false)
		if s.ResponseTopic != "" && l.topics[s.ResponseTopic] == nil {
			l.addTopic(&app.Topic{Name: s.ResponseTopic, KeyType: app.KeyString})
		}
	}
}

func readEndpoint(m *mapping, s *app.Sink) {
	s.URL, s.Headers, s.TLS = m.require("url").secretText(), readHeaders(m.get("headers")), readTLS(m.get("tls"), false)
	s.Timeout = cmp.Or(m.get("timeout").duration(), app.DefaultTimeout)
	s.Channel.IdleTimeout = cmp.Or(m.get("idle_timeout").duration(), 30*time.Minute)
	s.Channel.TerminationWait = m.get("termination_wait").patience(terminationWait)
}

func readChannel(m *mapping, s *app.Sink) {
	c := &s.Channel
	s.Metadata = readHeaders(m.get("metadata"))
	c.KeepAliveTime, c.KeepAliveTimeout = m.get("keep_alive_time").duration(), cmp.Or(m.get("keep_alive_timeout").duration(), 20*time.Second)
	c.KeepAliveWithoutCalls = m.get("keep_alive_without_calls").flag(false)
	c.Retry, c.MaxAttempts = m.get("enable_retry").flag(false), cmp.Or(m.get("max_retry_attempts").count(), 5)
	c.RetryBuffer, c.CallBuffer = m.get("retry_buffer_size").bytes(16<<20, math.MaxInt), m.get("per_rpc_buffer_size").bytes(1<<20, math.MaxInt)
}

// readHeaders reads a map, Siddhi's list in one text, or one {{field}} that holds such a list.
func readHeaders(n node) (h app.Headers) {
	if n.looksLikeTemplate() {
		return h
	}
	if !n.isScalar() {
		return app.Headers{Templates: n.texts(node.secretText)}
	}
	if field, ok := mapper.SoleField(n.text()); ok {
		return app.Headers{Field: field}
	}
	listed, err := connector.ParseHeaders(n.secretText())
	if err != nil {
		n.fail("%s: %v", n.key, err)
	}
	h.Templates = map[string]string{}
	for _, header := range listed {
		if _, twice := h.Templates[header.Name]; twice {
			n.fail("%s names %s twice; remove one", n.key, header.Name)
		}
		h.Templates[header.Name] = header.Value
	}
	return h
}

// addSink gives a sink the table, the actions and the subscription that it runs as.
func (l *loader) addSink(m *mapping, s *app.Sink) {
	if slices.ContainsFunc(l.app.Tables, func(t *app.Table) bool { return t.Name == s.Table() }) &&
		!slices.ContainsFunc(l.app.Sinks, func(other *app.Sink) bool { return other.Name == s.Name }) {
		m.fail("the sink runs in table %s, and the app already has one of that name; rename one", s.Table())
	}
	deliver := &app.Action{Table: s.Table(), Name: connector.Deliver, Type: app.TypeSink, Timeout: s.Timeout + attemptMargin, Internal: true}
	sub := &app.Subscription{Name: s.Name, Topic: s.Topic, Table: s.Table(), Action: connector.Deliver, Lanes: connector.Lanes}
	sub.Start, sub.StartTime = m.get("start").start()
	if s.Type == app.Log {
		sub.Lanes = 1
	}
	l.app.Sinks, l.app.Tables = append(l.app.Sinks, s), append(l.app.Tables, &app.Table{Name: s.Table(), KeyType: app.KeyString})
	l.app.Actions, l.app.Subscriptions = append(l.app.Actions, deliver), append(l.app.Subscriptions, sub)
	if s.Type == app.GRPCCall {
		record := *deliver
		record.Name = connector.Record
		l.app.Actions = append(l.app.Actions, &record)
	}
	l.compileLater(m, "sink "+s.Name, func(files *protoregistry.Files) error {
		compiled, err := connector.CompileSink(l.app, s, files)
		deliver.Batch = err == nil && compiled.Streams() && compiled.Outer.Static()
		return err
	})
}
