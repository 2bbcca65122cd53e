package app

import (
	"slices"
	"time"
)

// ConnectorType is the type of a source or a sink.
type ConnectorType string

// The types. GRPC and HTTP are those of sources and sinks alike.
const (
	GRPC            ConnectorType = "grpc"
	HTTP            ConnectorType = "http"
	GRPCService     ConnectorType = "grpc-service"          // a source whose callers wait for an answer
	ServiceResponse ConnectorType = "grpc-service-response" // a sink that gives those answers
	GRPCCall        ConnectorType = "grpc-call"             // a sink whose responses land in a topic
	Log             ConnectorType = "log"
)

// The types of the actions that connectors run as.
const (
	TypeSink   ActionType = "sink"
	TypeSource ActionType = "source"
)

// SourceTable holds the calls that wait at an app's sources, and owns the dead letters of what they refuse.
// The server gives it to every app, under a name that no app can declare, and shows it in no description.
const SourceTable = "(sources)"

// ShownTables returns the app's tables but SourceTable.
func (a *App) ShownTables() []*Table {
	return slices.DeleteFunc(slices.Clone(a.Tables), func(t *Table) bool { return t.Name == SourceTable })
}

// Source takes events from the network. Its URL and its TLS settings hold ${NAME} as written.
type Source struct {
	Name string        `json:"name"`
	Type ConnectorType `json:"type"`
	URL  string        `json:"url,omitempty"` // empty if it is only on the server's own gRPC port
	Map  Mapping       `json:"map"`

	// It feeds a topic, or calls an action.
	Topic       string  `json:"topic,omitempty"`
	Table       string  `json:"table,omitempty"`
	Action      string  `json:"action,omitempty"`
	KeyField    string  `json:"key_field,omitempty"`
	ResponseMap Mapping `json:"response_map,omitzero"` // of the action's reply

	Timeout         time.Duration `json:"timeout,omitempty"` // for an answer
	TerminationWait time.Duration `json:"termination_wait,omitempty"`
	MaxMessage      int           `json:"max_message"`
	MaxMetadata     int           `json:"max_metadata,omitempty"`

	TLS            *TLS `json:"tls,omitempty"`
	AllowAnonymous bool `json:"allow_anonymous,omitempty"`
	RequireAuth    bool `json:"require_auth,omitempty"`
}

// Sink sends a topic's events on. Its URL, headers, credentials and TLS settings hold ${NAME} as written.
type Sink struct {
	Name  string        `json:"name"`
	Type  ConnectorType `json:"type"`
	Topic string        `json:"topic"`
	URL   string        `json:"url,omitempty"`
	Map   Mapping       `json:"map"`

	Headers  Headers       `json:"headers,omitzero"`
	Metadata Headers       `json:"metadata,omitzero"`
	Timeout  time.Duration `json:"timeout,omitempty"` // of one attempt
	TLS      *TLS          `json:"tls,omitempty"`
	Channel  Channel       `json:"channel,omitzero"`

	Streaming bool `json:"streaming,omitempty"` // GRPC: a consume call may carry many events

	ResponseTopic string  `json:"response_topic,omitempty"` // GRPCCall
	ResponseMap   Mapping `json:"response_map,omitzero"`

	Source    string `json:"source,omitempty"` // ServiceResponse
	MessageID string `json:"message_id,omitempty"`

	Method   string `json:"method,omitempty"` // HTTP
	Username string `json:"username,omitempty"`
	Password string `json:"password,omitempty"`

	Prefix   string `json:"prefix,omitempty"` // Log
	Priority string `json:"priority,omitempty"`
}

// Table returns the name of the table in which the sink runs.
func (s *Sink) Table() string { return "sink." + s.Name }

// Format is how a message is written.
type Format string

// The formats.
const (
	JSON     Format = "json"
	Text     Format = "text"
	XML      Format = "xml"
	Protobuf Format = "protobuf"
)

// Mapping converts between events and messages.
type Mapping struct {
	Format    Format `json:"format"`
	Enclosing string `json:"enclosing,omitempty"` // the path at which the events are

	Attributes   map[string]string `json:"attributes,omitempty"` // reading: a path or a trp: property for a field
	AllowMissing bool              `json:"allow_missing,omitempty"`

	Template string            `json:"template,omitempty"` // writing
	Fields   map[string]string `json:"fields,omitempty"`   // writing protobuf: the event's field for a message's
	Bare     bool              `json:"bare,omitempty"`     // writing: no envelope
}

// Headers are a template for each name, or the name of a field that lists them as 'k1:v1','k2:v2'.
type Headers struct {
	Templates map[string]string `json:"templates,omitempty"`
	Field     string            `json:"field,omitempty"`
}

// TLS names files on the server, each of them PEM or PKCS#12.
type TLS struct {
	CAFile     string `json:"ca_file,omitempty"`
	CAPassword string `json:"ca_password,omitempty"`
	CertFile   string `json:"cert_file,omitempty"`
	KeyFile    string `json:"key_file,omitempty"` // empty if CertFile holds the key
	Password   string `json:"password,omitempty"`
	ServerName string `json:"server_name,omitempty"`
}

// Channel holds the settings of a sink's connection.
type Channel struct {
	IdleTimeout           time.Duration `json:"idle_timeout,omitempty"`
	KeepAliveTime         time.Duration `json:"keep_alive_time,omitempty"` // 0 for no pings
	KeepAliveTimeout      time.Duration `json:"keep_alive_timeout,omitempty"`
	KeepAliveWithoutCalls bool          `json:"keep_alive_without_calls,omitempty"`
	Retry                 bool          `json:"retry,omitempty"`
	MaxAttempts           int           `json:"max_attempts,omitempty"`
	RetryBuffer           int           `json:"retry_buffer,omitempty"`
	CallBuffer            int           `json:"call_buffer,omitempty"`
	TerminationWait       time.Duration `json:"termination_wait,omitempty"`
}
