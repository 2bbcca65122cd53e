package siddhiapp

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/siddhiql"
)

// connector is a @source or a @sink.
type connector struct {
	*options
	stream *siddhiql.Stream
	kind   string // its type, in lower case
	name   string
	node   *yaml.Node

	url, id siddhiql.Element // the id pairs a request's connector with its response's
	paired  bool
}

const (
	callResponse    = "grpc-call-response"
	serviceResponse = "grpc-service-response"
)

func (t *translator) connector(s *siddhiql.Stream, a *siddhiql.Annotation) {
	c := &connector{options: t.options(a), stream: s, node: mapping(a.Pos)}
	kind := c.require("type")
	c.kind = strings.ToLower(kind.Value)
	side := strings.ToLower(a.Name)
	translate := map[string]map[string]func(){
		"source": {"grpc": c.grpcSource, "grpc-service": c.grpcSource, callResponse: c.responseSource, "http": c.httpSource},
		"sink":   {"grpc": c.grpcSink, "grpc-call": c.grpcSink, serviceResponse: c.responseSink, "http": c.httpSink, "log": c.logSink},
	}[side][c.kind]
	if translate == nil {
		types := map[string]string{"source": "grpc, grpc-service, grpc-call-response and http", "sink": "grpc, grpc-call, grpc-service-response, http and log"}
		t.fail(a.Pos, "a %s of type %.80q is not supported; the types are %s", side, kind.Value, types[side])
		return
	}
	t.connectors = append(t.connectors, c)
	if c.kind == callResponse { // it becomes part of its sink
		translate()
		return
	}
	c.label(side)
	set(c.node, "type", scalar(kind.Pos, c.kind))
	set(c.node, "topic_name", scalar(s.Pos, s.Name))
	translate()
	c.mapping(c.node, "map")
	if side == "sink" {
		c.copy(c.node, "start", "start")
		c.only("on.error", "a sink always waits for its endpoint, and keeps what that refuses as a dead letter", "wait")
	}
	c.done()
	t.add(side+"s", c.node)
}

// label names a source after its stream, which is what callers put in stream.id, and a sink after its stream and type.
func (c *connector) label(side string) {
	if c.name = c.take("name").Value; c.name == "" {
		base := ValidName(c.stream.Name)
		if side == "sink" {
			base += "_" + c.kind
		}
		c.name = strings.TrimPrefix(fresh(c.t.labels, side+" "+base), side+" ")
	}
	set(c.node, side+"_name", scalar(c.Pos, c.name))
}

func (c *connector) address(key string) {
	c.url = c.require(key)
	put(c.node, "url", c.url)
}

func (c *connector) grpcSource() {
	c.address("receiver.url")
	if c.kind == "grpc-service" {
		c.id = c.require("source.id")
		timeout := c.take("service.timeout")
		if _, err := strconv.ParseUint(timeout.Value, 10, 63); err == nil {
			timeout.Value += "ms"
		}
		put(c.node, "timeout", timeout)
	}
	c.copy(c.node, "max.inbound.message.size", "max_message_size", "max.inbound.metadata.size", "max_metadata_size",
		"server.shutdown.waiting.time", "termination_wait", "allow.anonymous", "allow_anonymous")
	c.only("threadpool.size", "there is no pool of threads, so that a stream's events keep their order")
	c.only("threadpool.buffer.size", "there is no queue to overflow, as flow control slows a client that is too fast")
	c.tls("")
}

func (c *connector) httpSource() {
	c.address("receiver.url")
	if e, yes, _ := c.flag("basic.auth.enabled"); yes { // the password is a token
		put(c.node, "require_auth", e)
	}
	c.copy(c.node, "allow.anonymous", "allow_anonymous")
	c.tls("")
}

func (c *connector) grpcSink() {
	c.address("publisher.url")
	if c.kind == "grpc-call" {
		c.id = c.require("sink.id")
	} else {
		c.id = c.take("sink.id")
		c.copy(c.node, "streaming", "streaming")
	}
	if e := c.take("keep.alive.time"); e.Value != strconv.Itoa(math.MaxInt64) && e.Value != "Long.MAX_VALUE" { // which mean never
		put(c.node, "keep_alive_time", e)
	}
	for _, key := range []string{
		"headers", "metadata", "timeout", "idle.timeout", "keep.alive.timeout", "keep.alive.without.calls",
		"enable.retry", "max.retry.attempts", "retry.buffer.size", "per.rpc.buffer.size",
	} {
		c.copy(c.node, key, strings.ReplaceAll(key, ".", "_"))
	}
	c.copy(c.node, "channel.termination.waiting.time", "termination_wait")
	c.tls("")
}

func (c *connector) httpSink() {
	c.address("publisher.url")
	c.copy(c.node, "method", "method", "headers", "headers", "timeout", "timeout", "basic.auth.username", "username", "basic.auth.password", "password")
	c.tls("https.")
}

func (c *connector) logSink() {
	c.copy(c.node, "prefix", "prefix")
	priority := c.take("priority")
	priority.Value = strings.NewReplacer("fatal", "error", "trace", "debug").Replace(strings.ToLower(priority.Value))
	put(c.node, "priority", priority)
}

func (c *connector) responseSource() { c.id, c.url = c.require("sink.id"), c.take("receiver.url") }

func (c *connector) responseSink() {
	c.id, c.url = c.require("source.id"), c.take("publisher.url")
	c.copy(c.node, "message.id", "message_id")
}

// pair joins the connectors of requests to those of their responses.
func (t *translator) pair() {
	for _, c := range t.connectors {
		switch c.kind {
		case callResponse:
			if sink := c.partner("grpc-call"); sink != nil {
				if sink.paired {
					t.fail(c.id.Pos, "another %s has sink.id '%s'; a response lands in one stream, from which queries can copy it", c.kind, c.id.Value)
				}
				sink.paired = true
				set(sink.node, "response_topic", scalar(c.stream.Pos, c.stream.Name))
				c.mapping(sink.node, "response_map")
				c.done()
			}
		case serviceResponse:
			if source := c.partner("grpc-service"); source != nil {
				source.paired = true
				set(c.node, "source_name", scalar(c.id.Pos, source.name))
			}
		}
	}
	for _, c := range t.connectors {
		if need := map[string]string{"grpc-call": "@source(type='" + callResponse, "grpc-service": "@sink(type='" + serviceResponse}[c.kind]; need != "" && !c.paired {
			t.fail(c.Pos, "nothing handles the responses of this %s; give a stream %s', %s='%s')", c.kind, need, c.id.Key, c.id.Value)
		}
	}
}

func (c *connector) partner(kind string) (found *connector) {
	for _, other := range c.t.connectors {
		if other.kind == kind && other.id.Value == c.id.Value {
			if found != nil {
				c.t.fail(other.id.Pos, "the %s on line %d has the same %s; give each its own", kind, found.Line, other.id.Key)
			}
			found = other
		}
	}
	method := func(url string) []string { parts := strings.Split(url, "/"); return parts[min(3, len(parts)):] }
	if found == nil {
		c.t.fail(c.id.Pos, "no %s has %s '%s'; give both the same", kind, c.id.Key, c.id.Value)
	} else if c.url.Key != "" && !slices.Equal(method(c.url.Value), method(found.url.Value)) {
		c.t.fail(c.url.Pos, "%s names another method than the %s on line %d; make them the same, or remove it", c.url.Key, kind, found.Line)
	}
	return found
}

// protos lists what @App:protos does, or else the file's own directory, which stands in for Siddhi's class path.
func (t *translator) protos() {
	if t.sections["protos"] != nil {
		return
	}
	if i := slices.IndexFunc(t.connectors, func(c *connector) bool { return service.NeedsProto(c.url.Value) }); i >= 0 {
		t.add("protos", scalar(t.connectors[i].url.Pos, "."))
	}
}
