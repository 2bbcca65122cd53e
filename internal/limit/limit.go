// Package limit holds the sizes past which input is refused. docs/limits.md lists them all.
package limit

import "fmt"

// Sizes in bytes.
const (
	Key         = 4 << 10  // a grain's or an event's key
	Name        = 256      // a map, list, timer or metric name
	ID          = 256      // an idempotency key
	MapKey      = 1 << 20  // a key inside a map
	Value       = 8 << 20  // a payload, a reply or a stored value
	Headers     = 64 << 10 // all headers of one event
	Batch       = 16 << 20 // one append or write request
	TurnEffects = 64 << 20 // all that one turn writes, sends and publishes
	AppFile     = 1 << 20  // an app.yaml
	Plugin      = 1 << 30  // an uploaded binary
	Query       = 1 << 20  // the text of a query, a filter or a .siddhi file
)

// Counts.
const (
	Depth          = 1000 // levels of arrays and objects in a JSON value
	QueryDepth     = 100  // levels of brackets in a query
	QueryOperators = 2000 // in one statement
)

// What a node holds at once for one app, and for all.
const (
	AppInFlight  = 64 << 20 // bytes of appends, calls and writes that have yet to be answered
	NodeInFlight = 256 << 20
	AppStreams   = 1000 // reads, watches and waits
	NodeStreams  = 4000
)

// WaitingGrains bounds the memory of an app's slow and blocked grains on a shard. Past it, intake waits.
const WaitingGrains = 500_000

// A node keeps a tenth of its disk free, within these bounds in bytes.
const (
	LeastReserve = 512 << 20
	Reserve      = 1 << 30
)

// Check returns an error that names what is too large, or nil.
func Check(what string, size, most int) error {
	if size <= most {
		return nil
	}
	return fmt.Errorf("%s is %d bytes, and the limit is %d", what, size, most)
}
