package source

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/auth"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/mapper"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// inlet is a way into an app: a source, or a topic that a caller of EventService names.
type inlet struct {
	*connector.Source
	app string
	// byType holds a topic's decoders, of which a message picks one by its Content-Type header.
	byType map[app.Format]*mapper.Decoder
	read   *atomic.Uint64 // events; nil for a topic
	place  *place         // where it listens, once that has been worked out
}

// inletsOf returns an app's sources, and then its topics.
func inletsOf(a *app.App) (inlets []*inlet, _ error) {
	files, err := service.Load(a.Descriptors)
	if err != nil {
		return nil, err
	}
	for _, spec := range a.Sources {
		compiled, err := connector.CompileSource(a, spec, files)
		if err != nil {
			return nil, fmt.Errorf("source %s: %w", spec.Name, err)
		}
		inlets = append(inlets, &inlet{Source: compiled, app: a.Name})
	}
	for _, topic := range a.Topics {
		spec := &app.Source{Name: topic.Name, Type: app.GRPC, Topic: topic.Name, MaxMessage: limit.Value}
		in := &inlet{Source: &connector.Source{Source: spec, Into: topic, Method: &service.Method{}}, app: a.Name, byType: map[app.Format]*mapper.Decoder{}}
		for _, format := range []app.Format{app.Text, app.XML, app.JSON} {
			if in.Decoder, err = mapper.NewDecoder(mapper.Spec{Mapping: app.Mapping{Format: format}, Schema: topic.Schema}); err != nil {
				return nil, err
			}
			in.byType[format] = in.Decoder
		}
		inlets = append(inlets, in)
	}
	return inlets, nil
}

func (in *inlet) isTopic() bool { return in.byType != nil }

func (in *inlet) right() auth.Right {
	if in.Action != "" {
		return auth.Invoke
	}
	return auth.Append
}

func (in *inlet) decoderFor(m *message) *mapper.Decoder {
	if contentType := m.headers.Get("Content-Type"); contentType != "" && in.isTopic() {
		for _, format := range []app.Format{app.JSON, app.XML, app.Text} {
			if strings.Contains(strings.ToLower(contentType), string(format)) {
				return in.byType[format]
			}
		}
	}
	return in.Decoder
}

// pack appends the events of a message: all of them, or with a fault.Invalid none.
func (in *inlet) pack(packed []byte, m *message) ([]byte, error) {
	if in.Type == app.GRPCService && in.Action == "" && m.messageID == "" {
		sum := sha256.Sum256([]byte(in.Name + " " + cmp.Or(m.id, rand.Text())))
		m.messageID = hex.EncodeToString(sum[:16])
	}
	start, count, headers := len(packed), 0, wire.MakeHeaders(m.keptHeaders()).Traced(m.trace(), limit.Headers)
	err := in.decoderFor(m).Decode(m.body, mapper.Origin{Property: m.property}, func(payload value.Value) error {
		id := m.id
		if count++; count > 1 && id != "" {
			id += "#" + strconv.Itoa(count)
		}
		e, err := connector.EventOf(in.Into, wire.Event{Payload: payload, Headers: headers, ID: id})
		packed = wire.AppendEvent(packed, &e)
		return cmp.Or(err, limit.Check("what the message holds", len(packed)-start, limit.Batch))
	})
	if err == nil && in.Action != "" && count != 1 {
		err = fmt.Errorf("a call of an action takes one event, and the message holds %d", count)
	}
	if err != nil {
		return packed[:start], fault.Invalid.Errorf("%w", err)
	}
	if in.read != nil {
		in.read.Add(uint64(count))
	}
	return packed, nil
}

// invoke calls the source's action on the one event in packed.
func (in *inlet) invoke(ctx context.Context, e Engine, packed []byte, id string) (value.Value, error) {
	var event wire.Event
	r := wire.NewReader(wire.View(packed))
	r.Event(&event)
	return e.Invoke(ctx, engine.Call{
		App: in.app, Table: in.Table, Action: in.Action, Key: event.Key, Payload: event.Payload, Headers: event.Headers, ID: cmp.Or(event.ID, id),
	})
}

// answer takes the message of a unary call, and returns the body of the response once all is on disk.
func (in *inlet) answer(ctx context.Context, e Engine, m *message) ([]byte, error) {
	packed, err := in.pack(nil, m)
	if err != nil {
		return nil, err
	}
	if in.Type != app.GRPCService {
		_, err := e.Append(ctx, in.app, in.Topic, "", packed)
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, in.Timeout)
	defer cancel()
	var reply value.Value
	if in.Action != "" {
		reply, err = in.invoke(ctx, e, packed, "")
	} else {
		reply, err = in.ask(ctx, e, m, packed)
	}
	switch {
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return nil, fmt.Errorf("source %s has no answer in time, though the request may still take effect: %w", in.Name, ctx.Err())
	case err != nil || in.Action == "" || !reply.Exists():
		return wire.Bytes(value.Raw(reply)), err
	}
	event, _ := mapper.Read(nil, reply) // without a schema anything fits
	body, err := in.Reply(event)
	if err != nil {
		return nil, fmt.Errorf("the call took effect, and its reply cannot be written: %w", err)
	}
	return body, nil
}

// refuses reports whether an error is the fault of the message, so that no retry can help.
func refuses(err error) bool {
	return err != nil && slices.Contains([]fault.Class{fault.Invalid, fault.Conflict, fault.Rejected}, fault.ClassOf(err))
}
