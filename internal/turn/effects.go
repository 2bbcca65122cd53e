package turn

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/cell"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// child returns the id of the next thing that this turn gives rise to. A restore changes the seed, so a
// message or timer that it brings back does not give new things the ids that its first run gave to others.
func (t *Turn) child() wire.ID {
	t.children++
	return t.msg.ID.Child(t.runner.dir.app.Seed + t.children)
}

// Send sends a message to an action of a grain.
func (t *Turn) Send(table, key, action string, v value.Value) { t.send(table, key, action, v, "") }

func (t *Turn) send(table, key, action string, v value.Value, caller wire.Caller) {
	target := t.findAction(table, action)
	key, err := target.table.KeyType.Canonical(key)
	must(err)
	checkSize("the payload", len(value.Raw(v)), limit.Value)
	t.emit(target.table.ID, key, &wire.Message{Action: target.ID, Payload: v, Caller: caller})
	t.checkRoom()
}

func (t *Turn) emit(table uint32, key string, m *wire.Message) {
	m.ID, m.At, m.Time = t.child(), t.msg.At, t.msg.At
	if t.msg.Headers != "" {
		m.Headers = t.traceHeaders()
	}
	b := wire.AppendString(wire.AppendUint(append(t.effects, byte(wire.EffectSend)), uint64(table)), key)
	t.effects = wire.AppendMessage(b, m)
}

// traceHeaders returns the message's trace context alone. A turn's sends share one copy.
func (t *Turn) traceHeaders() wire.Headers {
	if t.tracedFrom != t.msg.Headers {
		t.tracedFrom = wire.Headers(strings.Clone(string(t.msg.Headers)))
		t.traced = wire.Headers("").Traced(t.msg.Headers.Trace(), limit.Headers)
	}
	return t.traced
}

// Publish appends an event to a topic. The event's Key, Payload, Headers, Expired and, with HasTime, its
// Time count. It is logged under the turn's time if the action keeps time for that topic.
func (t *Turn) Publish(topicName string, e wire.Event) {
	topic := t.runner.dir.topics[topicName]
	if topic == nil {
		_, err := t.runner.dir.app.Topic(topicName)
		must(err)
	}
	e.ID, e.At, e.HasAt = "", t.msg.At, false
	for _, kept := range t.action.KeepsTime {
		e.HasAt = e.HasAt || kept == topicName
	}
	if t.msg.Headers != "" && t.action.Query == nil { // a row has the headers of its own event
		e.Headers = e.Headers.Traced(t.msg.Headers.Trace(), limit.Headers)
	}
	var err error // a method value here would move e to the heap
	if e.HasAt && t.action.Query != nil {
		err = topic.AdmitRow(&e)
	} else {
		err = topic.Admit(&e)
	}
	if err != nil {
		must(fmt.Errorf("publish to %s: %w", topicName, err))
	}
	t.appendPublish(topic, &e)
	t.checkRoom()
}

func (t *Turn) appendPublish(topic *app.Topic, e *wire.Event) {
	t.effects = wire.AppendEvent(wire.AppendUint(append(t.effects, byte(wire.EffectPublish)), uint64(topic.ID)), e)
}

// Reply sets what the caller gets when the turn commits.
func (t *Turn) Reply(v value.Value) {
	checkSize("the reply", len(value.Raw(v)), limit.Value)
	t.reply = v
}

// answer tells a caller how its call ended.
func (t *Turn) answer(caller wire.Caller, outcome wire.Outcome, v value.Value) {
	if receipt, ok := caller.Client(); ok {
		b := wire.AppendString(append(t.effects, byte(wire.EffectReply)), receipt)
		t.effects, t.answered = wire.AppendValue(append(b, byte(outcome)), v), true
	} else if table, key, ref, ok := caller.Grain(); ok {
		t.emit(table, key, &wire.Message{Kind: wire.KindAnswer, Ref: ref, Outcome: outcome, Payload: v})
	}
}

// Call sends a message whose outcome comes back to replyAction. The time-out, due at deadline, is a timer
// that the answer removes, so whichever comes first is the only one.
func (t *Turn) Call(table, key, action string, v value.Value, replyAction string, cookie value.Value, deadline int64) {
	checkSize("the cookie", len(value.Raw(cookie)), limit.Value)
	id := t.child()
	ref := string(wire.AppendID([]byte(cell.CallPrefix), id))
	t.addTimer(&cell.Timer{Name: ref, Due: deadline, Action: t.findAction(t.table.Name, replyAction).ID, ID: id, Payload: value.Clone(cookie)})
	t.send(table, key, action, v, wire.GrainCaller(t.table.ID, t.state.key, ref))
}

// DeferReply keeps the caller waiting past this turn, and returns the token for Settle. The token is
// empty if there is no caller.
//
// The token leads to this grain, which holds the caller's address until the first reply. So later
// replies are dropped in one place, and ttl knows that the grain is still needed.
func (t *Turn) DeferReply() string {
	if t.token == "" && t.msg.Caller != "" {
		ref := string(wire.AppendID(nil, t.child()))
		if !t.put(cell.Deferred(t.name[:0], ref), value.Clone(value.Text(string(t.msg.Caller)))) {
			t.state.head.Holds++
		}
		t.touched = true
		t.token = base64.RawURLEncoding.EncodeToString([]byte(wire.GrainCaller(t.table.ID, t.state.key, ref)))
	}
	return t.token
}

// Settle gives the outcome of a deferred call.
func (t *Turn) Settle(token string, outcome wire.Outcome, v value.Value) {
	if token == "" {
		return
	}
	checkSize("the reply", len(value.Raw(v)), limit.Value)
	raw, err := base64.RawURLEncoding.DecodeString(token)
	table, key, ref, ok := wire.Caller(raw).Grain()
	if owner := t.runner.dir.tables[table]; ok && owner != nil && err == nil {
		key, err = owner.KeyType.Canonical(key)
	}
	switch {
	case err != nil || !ok || ref == "":
		must(&Rejection{errors.New("the reply token did not come from DeferReply")})
	case table == t.table.ID && key == t.state.key:
		t.settle(ref, outcome, v)
	default:
		t.emit(table, key, &wire.Message{Kind: wire.KindSettle, Ref: ref, Outcome: outcome, Payload: v})
	}
	t.checkRoom()
}

func (t *Turn) settle(ref string, outcome wire.Outcome, v value.Value) {
	if e := t.find(cell.Deferred(t.name[:0], ref)); e != nil {
		t.answer(wire.Caller(e.Value.Text()), outcome, v)
		t.set(e, value.Value{})
		t.state.head.Holds--
		t.touched = true
	}
}

// Count adds to one of the app's counters when the turn commits.
func (t *Turn) Count(name string, n float64) { t.measure(wire.EffectCount, name, n) }

// Gauge sets one of the app's gauges when the turn commits.
func (t *Turn) Gauge(name string, n float64) { t.measure(wire.EffectGauge, name, n) }

func (t *Turn) measure(effect wire.Effect, name string, n float64) {
	checkName("metric", name)
	t.effects = wire.AppendFixed(wire.AppendString(append(t.effects, byte(effect)), name), math.Float64bits(n))
	t.checkRoom()
}
