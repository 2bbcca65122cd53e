package sink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/wire"
)

// perStream is the most events in one streaming call. Their ids take half of the 8 KiB of metadata that
// grpc-java accepts.
const perStream = 128

// request is an event as it goes out.
type request struct {
	id            string
	body          []byte
	inline, outer service.Headers
}

// transport reaches an endpoint. It is safe for concurrent use.
type transport interface {
	// send makes one attempt. Only a sink that streams passes several requests. A nil error means that the
	// endpoint has taken them all.
	send(ctx context.Context, requests []request) (response service.Event, _ error)
	close()
}

// refusal is an endpoint's word that the message itself is at fault.
type refusal struct{ error }

// endpoint is a sink with its secrets resolved.
type endpoint struct {
	*connector.Sink
	transport
	secrets *connector.Secrets
}

func (s Sinks) open(a *app.App, spec *app.Sink) (*endpoint, error) {
	compiled, err := compile(a, spec)
	if err != nil {
		return nil, err
	}
	e := &endpoint{Sink: compiled, secrets: &connector.Secrets{LookupEnv: s.LookupEnv}}
	config, err := e.loadTLS()
	switch err = errors.Join(err, e.Inline.Resolve(e.secrets), e.Outer.Resolve(e.secrets)); {
	case err != nil:
	case spec.Type == app.HTTP:
		e.transport, err = newHTTP(compiled, e.secrets, config)
	default:
		e.transport, err = newGRPC(compiled, e.secrets, config)
	}
	return e, e.secrets.Clean(err)
}

func (e *endpoint) loadTLS() (*tls.Config, error) {
	if e.TLS == nil {
		return nil, nil
	}
	files, err := e.secrets.Files(e.TLS)
	if err != nil {
		return nil, err
	}
	config, err := files.Client()
	if err == nil {
		config.ServerName, err = e.secrets.Resolve(e.TLS.ServerName)
	}
	return config, err
}

// delivery is the action of a sink that has an endpoint. It opens that in a turn, so that a certificate that has
// expired since the deploy blocks this sink and not its app.
type delivery struct {
	spec *app.Sink
	open func() (*endpoint, error)

	mu       sync.Mutex
	endpoint *endpoint
	life     context.Context // of the calls, which may outlast their turns by the termination wait
	end      context.CancelFunc
	stopped  bool
	calls    sync.WaitGroup
}

// enter returns the endpoint. Unless it fails, call d.calls.Done.
func (d *delivery) enter() (*endpoint, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped {
		return nil, errors.New("the sink has stopped")
	}
	if d.endpoint == nil {
		e, err := d.open()
		if err != nil {
			return nil, err
		}
		d.endpoint = e
		d.life, d.end = context.WithCancel(context.Background())
	}
	d.calls.Add(1)
	return d.endpoint, nil
}

func (d *delivery) stop() {
	d.mu.Lock()
	d.stopped = true
	d.mu.Unlock()
	if d.endpoint != nil {
		defer time.AfterFunc(d.spec.Channel.TerminationWait, d.end).Stop()
		d.calls.Wait()
		d.end()
		d.endpoint.close()
	}
}

func (d *delivery) run(t *turn.Turn, m *turn.Message) error {
	if d.spec.ResponseTopic == d.spec.Topic && m.Headers[responseHeader] == d.spec.Name {
		return nil
	}
	e, err := d.enter()
	if err != nil {
		return err
	}
	defer d.calls.Done()
	batch := t.GatherUpTo(perStream)
	requests := make([]request, len(batch))
	for i := range batch {
		if requests[i], err = e.prepare(&batch[i]); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(d.life, d.spec.Timeout)
	defer cancel()
	response, err := e.send(ctx, requests)
	if _, refused := errors.AsType[refusal](err); refused {
		return &turn.Rejection{Err: e.clean(fmt.Errorf("the endpoint refused the event: %w", err), requests)}
	} else if err != nil {
		return e.clean(err, requests)
	}
	if e.Into != nil {
		record(t, e.Sink, exchangeOf(m, response), e.secrets.Clean)
	}
	return nil
}

func (e *endpoint) prepare(m *turn.Message) (r request, _ error) {
	event, body, err := render(e.Sink, m)
	if err != nil {
		return r, err
	}
	r.id, r.body = m.ID.String(), body
	if r.inline, err = e.Inline.For(event); err == nil {
		r.outer, err = e.Outer.For(event)
	}
	if len(m.Headers) > 0 {
		e.trace(&r, wire.MakeHeaders(m.Headers).Trace())
	}
	return r, unwritable(err)
}

// trace passes an event's trace context on, unless the sink sets its own. A stream has one set of metadata, so
// there it goes only inside the Events of EventService, if they are what the stream carries.
func (e *endpoint) trace(r *request, t wire.Trace) {
	add := func(headers service.Headers) service.Headers {
		if t.Parent == "" || slices.ContainsFunc(headers, func(h service.Header) bool { return strings.EqualFold(h.Name, wire.TraceParent) }) {
			return headers
		}
		if t.State != "" {
			headers = append(headers, service.Header{Name: wire.TraceState, Value: t.State})
		}
		return append(headers, service.Header{Name: wire.TraceParent, Value: t.Parent})
	}
	inline := e.Method != nil && e.Method.Own == nil
	if inline {
		r.inline = add(r.inline)
	}
	if !inline || !e.Streams() {
		r.outer = add(r.outer)
	}
}

// clean takes the sink's secrets out of an error, and the credentials in the headers that were sent.
func (e *endpoint) clean(err error, requests []request) error {
	var supplied connector.Secrets
	for _, r := range requests {
		for _, h := range append(r.inline, r.outer...) {
			supplied.HideHeader(h.Name, h.Value)
		}
	}
	return supplied.Clean(e.secrets.Clean(err))
}
