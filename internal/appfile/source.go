package appfile

import (
	"cmp"
	"time"

	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/limit"
)

// Siddhi's defaults.
const (
	serviceTimeout  = 10 * time.Second
	terminationWait = 5 * time.Second
)

func (l *loader) readSources(n node) {
	seen := names{}
	for _, item := range n.list() {
		m := item.mapping("a source")
		s := &app.Source{
			Name: seen.unique(m.require("source_name"), "source"),
			Type: app.ConnectorType(m.require("type").oneOf(string(app.GRPC), string(app.GRPCService), string(app.HTTP))),
		}
		if s.Type == "" { // which keys it takes is unknown
			m.entries = nil
		} else {
			m.noun += " of type " + string(s.Type)
			readDestination(m, s)
			readListening(m, s)
		}
		m.done()
		l.app.Sources = append(l.app.Sources, s)
		l.compileLater(m, "source "+s.Name, func(files *protoregistry.Files) error {
			_, err := connector.CompileSource(l.app, s, files)
			return err
		})
	}
}

func readDestination(m *mapping, s *app.Source) {
	s.Map = readMap(m.get("map"), false)
	if s.Type == app.GRPCService {
		s.Timeout = cmp.Or(m.get("timeout").duration(), serviceTimeout)
		if m.get("action_name").exists() || m.get("table_name").exists() {
			m.refuse("topic_name", "a source calls an action or feeds a topic, not both; remove one")
			s.Table, s.Action = m.require("table_name").name(), m.require("action_name").name()
			s.KeyField, s.ResponseMap = m.get("key_field").text(), readMap(m.get("response_map"), true)
			return
		}
	}
	s.Topic = m.require("topic_name").topicRef(func(*app.Topic) {})
}

func readListening(m *mapping, s *app.Source) {
	if s.Type == app.HTTP {
		s.URL, s.MaxMessage = m.require("url").secretText(), m.get("max_message_size").bytes(limit.Batch, limit.Batch)
	} else {
		s.URL, s.MaxMessage = m.get("url").secretText(), m.get("max_message_size").bytes(limit.Value, limit.Batch)
		s.MaxMetadata = m.get("max_metadata_size").bytes(0, limit.Batch)
	}
	tls, anonymous, required, wait := m.get("tls"), m.get("allow_anonymous"), m.get("require_auth"), m.get("termination_wait")
	s.TLS, s.AllowAnonymous, s.RequireAuth = readTLS(tls, true), anonymous.flag(false), required.flag(false)
	s.TerminationWait = wait.patience(terminationWait)
	for _, n := range []node{tls, anonymous, required, wait} {
		if n.exists() && !m.get("url").exists() {
			n.fail("%s needs a url; without one the source is on the server's own port, under the server's rules", n.key)
		}
	}
	if s.AllowAnonymous && (s.RequireAuth || s.TLS != nil && s.TLS.CAFile != "") {
		anonymous.fail("allow_anonymous lets anyone in, and require_auth or a ca_file does not; remove one")
	}
}
