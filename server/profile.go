package server

import (
	"bytes"
	"io"
	"runtime/pprof"
	"runtime/trace"
	"time"

	"github.com/grainmill/grainmill/internal/fault"
)

// profile serves what `go tool pprof` and `go tool trace` read. Importing net/http/pprof would also put these on
// http.DefaultServeMux, unguarded, in every program that embeds a server.
func (r *request) profile() (any, error) {
	var out bytes.Buffer
	debug, err := r.number("debug", 2)
	switch name := r.PathValue("profile"); {
	case err != nil:
	case name == "profile":
		err = r.record(&out, 30, pprof.StartCPUProfile, pprof.StopCPUProfile)
	case name == "trace":
		err = r.record(&out, 1, trace.Start, trace.Stop)
	case pprof.Lookup(name) == nil:
		err = fault.NotFound.Errorf("there is no profile %.80q; ask for profile, trace, heap, allocs or goroutine", name)
	case r.query.Has("seconds"):
		err = fault.Invalid.Errorf("only profile and trace take seconds")
	default:
		err = pprof.Lookup(name).WriteTo(&out, int(debug))
	}
	if err != nil {
		return nil, err
	}
	r.streamed = true
	_, err = out.WriteTo(r.w)
	return nil, err
}

func (r *request) record(out io.Writer, seconds uint64, start func(io.Writer) error, stop func()) (err error) {
	if r.query.Has("seconds") {
		if seconds, err = r.number("seconds", 9); err != nil {
			return err
		}
	}
	if err := start(out); err != nil {
		return fault.Refused.Errorf("%w", err)
	}
	defer stop()
	select {
	case <-time.After(time.Duration(seconds) * time.Second):
	case <-r.ctx.Done():
	case <-r.server.stopping.Done():
	}
	return nil
}
