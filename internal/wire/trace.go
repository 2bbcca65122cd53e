package wire

import (
	"context"
	"strings"
)

// The headers of W3C trace context.
const (
	TraceParent = "traceparent"
	TraceState  = "tracestate"
)

const maxTraceState = 512

// Trace is W3C trace context. Grainmill records no spans, so it passes one on unchanged. The zero value is none.
type Trace struct{ Parent, State string }

// NewTrace drops what is malformed, as the standard says. What it keeps is safe in any header.
func NewTrace(parent, state string) Trace {
	if !validParent(parent) {
		return Trace{}
	}
	if len(state) > maxTraceState || !printable(state) {
		state = ""
	}
	return Trace{parent, state}
}

func validParent(p string) bool {
	const shape = "vv-tttttttttttttttttttttttttttttttt-pppppppppppppppp-ff"
	if len(p) < len(shape) || p[:2] == "ff" {
		return false
	}
	for i := range len(shape) {
		if c := p[i]; (shape[i] == '-') != (c == '-') || c != '-' && (c < '0' || c > '9') && (c < 'a' || c > 'f') {
			return false
		}
	}
	more := p[len(shape):] // a later version may add fields
	return strings.Trim(p[3:35], "0") != "" && strings.Trim(p[36:52], "0") != "" &&
		(more == "" || p[:2] != "00" && more[0] == '-' && len(more) < maxTraceState && printable(more))
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(c rune) bool { return c < ' ' || c > '~' })
}

// ID returns the trace's id.
func (t Trace) ID() string { return t.Parent[3:35] }

// Trace returns the trace context among some headers, whose names may be in any case.
func (h Headers) Trace() Trace {
	var parent, state string
	for r := NewReader(string(h)); r.More(); {
		switch name, text := r.Text(), r.Text(); {
		case strings.EqualFold(name, TraceParent):
			parent = text
		case strings.EqualFold(name, TraceState):
			state = text
		}
	}
	return NewTrace(parent, state)
}

// Untraced returns the other headers.
func (h Headers) Untraced() Headers {
	var b []byte
	for r := NewReader(string(h)); r.More(); {
		if name, text := r.Text(), r.Text(); !strings.EqualFold(name, TraceParent) && !strings.EqualFold(name, TraceState) {
			b = AppendString(AppendString(b, name), text)
		}
	}
	return Headers(View(b))
}

// Traced adds trace context to headers that have none of their own, if they then fit in most bytes.
func (h Headers) Traced(t Trace, most int) Headers {
	if t.Parent == "" || h.Trace().Parent != "" {
		return h
	}
	b := append(make([]byte, 0, len(h)+len(t.Parent)+len(t.State)+32), h.Untraced()...)
	if b = AppendString(AppendString(b, TraceParent), t.Parent); t.State != "" {
		b = AppendString(AppendString(b, TraceState), t.State)
	}
	if len(b) > most {
		return h
	}
	return Headers(View(b))
}

type traceKey struct{}

// WithTrace gives a request's trace context to the events and calls that it brings.
func WithTrace(ctx context.Context, t Trace) context.Context {
	if t.Parent == "" {
		return ctx
	}
	return context.WithValue(ctx, traceKey{}, t)
}

// TraceOf undoes WithTrace.
func TraceOf(ctx context.Context) Trace {
	t, _ := ctx.Value(traceKey{}).(Trace)
	return t
}
