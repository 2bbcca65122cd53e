// Package limit holds the sizes past which input is refused.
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
)

// Depth is how many levels of arrays and objects a JSON value may have.
const Depth = 1000

// Check returns an error that names what is too large, or nil.
func Check(what string, size, most int) error {
	if size <= most {
		return nil
	}
	return fmt.Errorf("%s is %d bytes, and the limit is %d", what, size, most)
}
