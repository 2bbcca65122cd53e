// Package app is the model of an app: what app.yaml describes, flattened and with defaults filled in.
//
// The catalogue stores it as JSON, so the field tags are part of the data format. Ids are zero until a
// deploy assigns them; they are unique within a server's catalogue and never reused.
package app

import (
	"encoding/json"
	"time"

	"github.com/grainmill/grainmill/internal/schema"
)

// App is one version of an app.
type App struct {
	ID      uint32 `json:"id"`
	Name    string `json:"name"`
	Version uint64 `json:"version"`
	Seed    uint64 `json:"seed"` // random, and part of every message id

	Description string   `json:"description,omitempty"`
	PackageID   string   `json:"package_id,omitempty"`
	Plugins     []Plugin `json:"plugins,omitempty"`

	Topics        []*Topic        `json:"topics,omitempty"`
	Tables        []*Table        `json:"tables,omitempty"`
	Actions       []*Action       `json:"actions,omitempty"`
	Subscriptions []*Subscription `json:"subscriptions,omitempty"`

	Sources     []*Source `json:"sources,omitempty"`
	Sinks       []*Sink   `json:"sinks,omitempty"`
	Protos      []string  `json:"protos,omitempty"`      // as written, relative to app.yaml
	Descriptors []byte    `json:"descriptors,omitempty"` // what Protos compile to: a FileDescriptorSet
}

// Plugin is a program that serves actions.
type Plugin struct {
	Path string `json:"path"`           // as written, relative to app.yaml
	Hash string `json:"hash,omitempty"` // SHA-256 of the deployed binary, in hex
}

// Topic is a durable log of keyed events.
type Topic struct {
	ID      uint32  `json:"id"`
	Name    string  `json:"name"`
	KeyName string  `json:"key_name,omitempty"`
	KeyType KeyType `json:"key_type"`

	// HasRows says that it has held rows of queries, which stay in their writers' shards whatever their keys.
	HasRows bool `json:"has_rows,omitempty"`
	// OneLog keeps all its events in the shard of its name. A topic that is created with a time_field has it:
	// merging several logs would put a backfill out of order by far more than its lateness.
	OneLog bool `json:"one_log,omitempty"`

	Schema      schema.Schema `json:"schema,omitempty"`
	TimeField   string        `json:"time_field,omitempty"`
	MaxLateness time.Duration `json:"max_lateness,omitempty"`
	IdleTimeout time.Duration `json:"idle_timeout,omitempty"` // 0 if it was not given

	RetentionAge   time.Duration `json:"retention_age,omitempty"`   // 0 keeps events of any age
	RetentionBytes uint64        `json:"retention_bytes,omitempty"` // 0 keeps any amount
}

// Table holds one grain for each key.
type Table struct {
	ID      uint32        `json:"id"`
	Name    string        `json:"name"`
	KeyType KeyType       `json:"key_type"`
	TTL     time.Duration `json:"ttl,omitempty"`
}

// ActionType says where an action's code comes from.
type ActionType string

// TypeGo is an action that a plugin serves, or that is linked into the server.
const TypeGo ActionType = "go"

// DefaultTimeout is how long a turn may take if its handler does not say.
const DefaultTimeout = 30 * time.Second

// Action is a handler function of a table, with the settings of its handler.
type Action struct {
	ID        uint32     `json:"id"`
	Table     string     `json:"table"`
	Name      string     `json:"name"`
	Method    string     `json:"method"` // its name in handler.Actions: method_name, or else Name
	Type      ActionType `json:"type"`
	Handler   string     `json:"handler"`
	ClassName string     `json:"class_name,omitempty"`

	Timeout     time.Duration   `json:"timeout"`
	Config      json.RawMessage `json:"config,omitempty"`       // with ${NAME} as written
	MaxAttempts int             `json:"max_attempts,omitempty"` // 0 retries for ever
	ErrorTopic  string          `json:"error_topic,omitempty"`
	Batch       bool            `json:"batch,omitempty"` // handles_multiple_actions
	Internal    bool            `json:"internal,omitempty"`

	Query *Query `json:"query,omitempty"` // with TypeWindow

	// KeepsTime lists the topics to which this action publishes under its turn's time instead of the
	// time of the commit. Their subscribers' timers wait for this action's progress.
	KeepsTime []string `json:"keeps_time,omitempty"`
}

// Subscription feeds a topic's events to an action. Its name is unique within its action.
type Subscription struct {
	ID     uint32 `json:"id"`
	Name   string `json:"name"`
	Topic  string `json:"topic"`
	Table  string `json:"table"`
	Action string `json:"action"`

	// The grain is the one with the event's key, unless one of these says otherwise.
	KeyField string `json:"key_field,omitempty"` // re-key by this payload field
	OneGrain bool   `json:"one_grain,omitempty"` // every event goes to the empty key
	Lanes    uint64 `json:"lanes,omitempty"`     // events share this many grains, by the hash of their keys

	// Scattered says that an event's grain may be on another shard than the event. A deploy sets it, for good.
	Scattered bool `json:"scattered,omitempty"`

	Start     Start     `json:"start,omitempty"`
	StartTime time.Time `json:"start_time,omitzero"` // with StartAtTime
}

// Start says where a new subscription begins in a topic that already holds events.
type Start string

// The starts. StartUnset is allowed only while the topic is empty.
const (
	StartUnset  Start = ""
	StartOldest Start = "oldest"
	StartNow    Start = "now"
	StartAtTime Start = "time"
)
