package engine

import (
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
)

const (
	// requestBytes is what a request counts as besides its body.
	requestBytes = 1 << 10
	writeBytes   = 256 // likewise for each write of a batch
	// Large requests leave a part of the quota to small ones, so that one key's flood of them stops no other key.
	largeRequest = 64 << 10
	smallShare   = limit.AppInFlight / 4
)

// Hold counts more bytes of a request that has held some already, or refuses them. Release must return them.
func (e *Engine) Hold(app string, held, more int) error {
	spare := 0
	if held+more > largeRequest {
		spare = smallShare
	}
	if !e.inFlight.Take(app, more, spare) {
		return fault.Unavailable.Errorf("too many requests are in flight: the limit is %d bytes for an app, and %d for the node; send this one again later",
			limit.AppInFlight, limit.NodeInFlight)
	}
	return nil
}

// Release returns what Hold counted.
func (e *Engine) Release(app string, held int) { e.inFlight.Give(app, held) }
