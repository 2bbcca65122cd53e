package server

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
)

// stream runs a read, a watch or a wait of an app.
func (s *service) stream(ctx context.Context, app string, run func(context.Context) error) error {
	if !s.streams.Take(app, 1, 0) {
		return fault.Refused.Errorf("too many reads, watches and waits are open: the limit is %d for an app, and %d for the node",
			limit.AppStreams, limit.NodeStreams)
	}
	defer s.streams.Give(app, 1)
	return s.untilStopping(ctx, run)
}

// bodyPatience is how long a client may fall silent in the middle of a body.
const bodyPatience = time.Minute

// heldBody counts a body as in flight while it arrives. Once it is whole, the engine counts the request.
type heldBody struct {
	io.ReadCloser
	r    *request
	held int
	err  error // why it was cut off
}

func (b *heldBody) Read(p []byte) (int, error) {
	control := http.NewResponseController(b.r.w)
	_ = control.SetReadDeadline(time.Now().Add(bodyPatience)) // net/http's own writers all have one
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	_ = control.SetReadDeadline(time.Time{})
	if err != nil {
		b.release()
	} else if b.err = b.r.service.engine.Hold(b.r.PathValue("app"), b.held, n); b.err != nil {
		return 0, b.err
	} else {
		b.held += n
	}
	return n, err
}

func (b *heldBody) release() {
	if b.held > 0 {
		b.r.service.engine.Release(b.r.PathValue("app"), b.held)
		b.held = 0
	}
}
