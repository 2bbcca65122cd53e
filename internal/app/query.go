package app

import (
	"slices"
	"time"
)

// TypeWindow is an action that runs a SiddhiQL query.
const TypeWindow ActionType = "window"

// Query is what an action of TypeWindow runs. The action has its table to itself, and one subscription.
type Query struct {
	Text        string `json:"text"`
	PartitionBy string `json:"partition_by,omitempty"` // empty for one partition in all
	// Meaning spells out all that the saved state depends on, in one way. A deploy compares it.
	Meaning string `json:"meaning"`
	// Stateful is false if the query has neither a window nor an aggregate.
	Stateful bool       `json:"stateful,omitempty"`
	Clock    *EventTime `json:"clock,omitempty"` // nil if it goes by log time
}

// DefaultIdleTimeout is the idle_timeout of a topic that has a time_field and does not say.
const DefaultIdleTimeout = time.Minute

// EventTime says how a query follows the time in its events. The durations are in milliseconds.
type EventTime struct {
	// Field is the input topic's time_field. It is empty further down a chain of queries, where each row
	// brings the clock of the query that made it.
	Field    string `json:"field,omitempty"`
	Lateness int64  `json:"lateness,omitempty"`
	Idle     int64  `json:"idle"`
	// Settle is how long, in log time, an event's time waits before it moves the window on. It is set
	// where one partition merges several upstream, whose clocks run apart.
	Settle int64 `json:"settle,omitempty"`
	// Patience is set where silence does not prove that the input has ended. A quiet partition then flushes
	// only what the wall clock has passed by this much.
	Patience int64 `json:"patience,omitempty"`
}

// Query returns the action of a query, by its name, that of the table that it is declared in, or both as
// TABLE.ACTION.
func (a *App) Query(name string) (*Action, error) {
	queries := slices.DeleteFunc(slices.Clone(a.Actions), func(x *Action) bool { return x.Query == nil })
	matches := slices.DeleteFunc(slices.Clone(queries), func(x *Action) bool { return x.Name != name && x.Table != name+"."+x.Name })
	if len(matches) == 1 && !slices.ContainsFunc(queries, func(x *Action) bool { return x.Table == name }) {
		return matches[0], nil
	}
	return find("app "+a.Name, "query", name, queries, func(x *Action) string { return x.Table })
}

// QueryKeys returns the type of the keys of a query's partitions.
func (a *App) QueryKeys(name string) (KeyType, error) {
	action, err := a.Query(name)
	if err != nil {
		return "", err
	}
	table, err := a.Table(action.Table)
	if err != nil {
		return "", err
	}
	return table.KeyType, nil
}
