package source

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/connector"
	"github.com/grainmill/grainmill/internal/connector/service"
	"github.com/grainmill/grainmill/internal/engine"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/turn"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// The actions of app.SourceTable, besides connector.Answer.
//
// A call that a chain of queries answers waits in the grain named by its message id. That grain publishes the
// request in the turn that defers the reply, so the answer cannot come first, and finds the call on any node.
// The grain with an inlet's name owns the dead letters of that inlet.
const (
	actionAsk    = "ask"
	actionExpire = "expire"
	actionRefuse = "refuse" // makes dead letters
	actionAdmit  = "admit"  // reads the message of one again
)

// keyedWait is how long a call with an idempotency key waits past its timeout, for the caller to ask again.
const keyedWait = 24 * time.Hour

// Equip gives an app the table that its inlets need. Every app has inlets, since any topic is one.
func Equip(a *app.App) {
	a.Tables = append(a.Tables, &app.Table{Name: app.SourceTable, KeyType: app.KeyString})
	for _, name := range []string{actionAsk, connector.Answer, actionExpire, actionRefuse, actionAdmit} {
		a.Actions = append(a.Actions, &app.Action{Table: app.SourceTable, Name: name, Type: app.TypeSource, Timeout: app.DefaultTimeout, Internal: true})
	}
}

// Provide is the turn.Provider of that table.
func Provide(_ context.Context, a *app.App, action *app.Action) (turn.Func, error) {
	if action.Type != app.TypeSource {
		return nil, nil
	}
	inlets := sync.OnceValues(func() ([]*inlet, error) { return inletsOf(a) })
	return map[string]turn.Func{
		actionAsk:        ask,
		connector.Answer: settle(wire.Replied),
		actionExpire:     settle(wire.Failed),
		actionRefuse:     refuse,
		actionAdmit: func(t *turn.Turn, m *turn.Message) error {
			all, err := inlets()
			if err == nil {
				err = admit(t, m, all)
			}
			if err != nil {
				return &turn.Rejection{Err: err}
			}
			return nil
		},
	}[action.Name], nil
}

func (in *inlet) callTable(ctx context.Context, e Engine, key, action, id string, payload []byte) (value.Value, error) {
	return e.Invoke(ctx, engine.Call{App: in.app, Table: app.SourceTable, Key: key, Action: action, ID: id, Payload: value.SharedBytes(wire.View(payload)), Own: true})
}

func (in *inlet) ask(ctx context.Context, e Engine, m *message, packed []byte) (value.Value, error) {
	wait := in.Timeout + time.Second
	if m.id != "" {
		wait = keyedWait
	}
	return in.callTable(ctx, e, m.messageID, actionAsk, m.id, append(wire.AppendUint(wire.AppendString(nil, in.Topic), uint64(wait)), packed...))
}

func ask(t *turn.Turn, m *turn.Message) error {
	r := wire.NewReader(value.Raw(m.Payload))
	topic, wait := r.Text(), time.Duration(r.Uint())
	t.SetValue(value.Text(t.DeferReply()))
	t.SetTimer(actionExpire, t.Now().Add(wait).UnixMilli(), 0, actionExpire, value.Text("no answer came in time"))
	for r.More() {
		var e wire.Event
		r.Event(&e)
		t.Publish(topic, e)
	}
	return nil
}

// settle ends the call that waits in a grain, if one still does.
func settle(outcome wire.Outcome) turn.Func {
	return func(t *turn.Turn, m *turn.Message) error {
		if token := t.Value(); token.Exists() {
			t.Settle(value.Raw(token), outcome, m.Payload)
			t.Delete()
		}
		return nil
	}
}

// finalHeader holds the cause of a dead letter that no deploy can mend, as when only its start was kept.
const finalHeader = connector.OwnHeaders + "final"

const (
	wholeLetter = limit.Value - 2*limit.Headers // the longest body that a dead letter keeps whole
	letterStart = 1 << 10                       // what it keeps of any other
)

// appendLetter encodes a message for refuse.
func (in *inlet) appendLetter(b []byte, m *message, cause error, final bool) []byte {
	headers, body := map[string]string{}, m.body
	maps.Copy(headers, m.keptHeaders())
	for _, name := range in.Decoder.Properties {
		if text, ok := m.property(name); ok && utf8.ValidString(text) {
			headers[name] = text
		}
	}
	text := fmt.Sprintf("%.4000s", cause)
	if len(body) > min(in.MaxMessage, wholeLetter) || len(wire.MakeHeaders(headers)) > limit.Headers {
		headers, body, final = map[string]string{}, body[:min(len(body), letterStart)], true
		text += "; only its start is kept"
	}
	if final {
		headers[finalHeader] = text
	}
	payload := value.SharedBytes(body)
	if in.Method.Own == nil && utf8.ValidString(body) {
		payload = value.Text(body)
	}
	return wire.AppendValue(wire.AppendString(wire.AppendString(b, text), string(wire.MakeHeaders(headers))), payload)
}

func refuse(t *turn.Turn, m *turn.Message) error {
	for r := wire.NewReader(value.Raw(m.Payload)); r.More(); {
		cause, headers := r.Text(), r.Text()
		t.Bury(actionAdmit, r.Value(), wire.Headers(headers), errors.New(cause))
	}
	return nil
}

func admit(t *turn.Turn, letter *turn.Message, inlets []*inlet) error {
	if cause := letter.Headers[finalHeader]; cause != "" {
		return errors.New(cause)
	}
	i := slices.IndexFunc(inlets, func(in *inlet) bool { return in.Name == t.Key() })
	if i < 0 {
		return fmt.Errorf("the app has no source or topic %s", t.Key())
	}
	in, m := inlets[i], &message{body: value.Raw(letter.Payload), messageID: letter.Headers[service.MessageID]}
	for name, text := range letter.Headers {
		m.headers = append(m.headers, service.Header{Name: name, Value: text})
	}
	packed, err := in.pack(nil, m)
	for r := wire.NewReader(wire.View(packed)); r.More(); {
		var e wire.Event
		if r.Event(&e); in.Action != "" {
			t.Send(in.Table, e.Key, in.Action, e.Payload)
		} else {
			t.Publish(in.Topic, e)
		}
	}
	return err
}
