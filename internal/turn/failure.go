package turn

import (
	"errors"
	"log/slog"
	"strings"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

const maxErrorBytes = 4 << 10

func errorText(err error) string {
	text := err.Error()
	if len(text) > maxErrorBytes {
		text = text[:maxErrorBytes] + "..."
	}
	if text == "" {
		return "an error with no text"
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

func rejects(err error) bool {
	if _, ok := errors.AsType[*Rejection](err); ok {
		return true
	}
	read, ok := errors.AsType[*value.ReadError](err)
	return ok && read.InPayload
}

// giveUp ends a failed message for good, if the rules allow it. Otherwise it is to be retried.
func (t *Turn) giveUp(err error, attempt int, final bool) bool {
	m, text := &t.msg, errorText(err)
	_, byClient := m.Caller.Client()
	switch rejected := rejects(err); {
	case rejected && m.Caller != "":
		t.answer(m.Caller, wire.Rejected, value.Text(text))
	case byClient:
		t.answer(m.Caller, wire.Failed, value.Text(text))
	case rejected || final || t.action.MaxAttempts > 0 && attempt >= t.action.MaxAttempts:
		b := wire.AppendString(wire.AppendUint(append(t.effects, byte(wire.EffectDead)), uint64(attempt)), text)
		t.effects = wire.AppendMessage(b, m)
		if t.action != nil && t.action.errorTopic != nil {
			t.reportDead(text, attempt)
		}
	default:
		return false
	}
	return true
}

// DeadReport is the payload of an event on an error_sink_topic.
type DeadReport struct {
	ID       string      `json:"id"`
	Table    string      `json:"table"`
	Key      value.Value `json:"key"` // absent if the event could not be routed
	Action   string      `json:"action"`
	Error    string      `json:"error"`
	Attempts int         `json:"attempts"`
	Payload  value.Value `json:"payload"`
}

// Event returns the report of a message as an event that the topic has admitted, or logs why it cannot.
func (r DeadReport) Event(topic *app.Topic, key string, m *wire.Message, log *slog.Logger) *wire.Event {
	r.ID, r.Payload = m.ID.String(), m.Payload
	payload, err := value.Marshal(r)
	if value.Size(payload) > limit.Value { // the dead letter has the payload
		r.Payload = value.Value{}
		payload, err = value.Marshal(r)
	}
	e := &wire.Event{Key: key, Payload: payload, Headers: m.Headers}
	if err == nil {
		err = topic.Admit(e)
	}
	if err != nil {
		log.Error("error_sink_topic cannot take a dead letter", "topic", topic.Name, "error", err)
		return nil
	}
	return e
}

func (t *Turn) reportDead(text string, attempts int) {
	report := DeadReport{Table: t.table.Name, Key: t.table.KeyType.Value(t.state.key), Action: t.action.Name, Error: text, Attempts: attempts}
	if e := report.Event(t.action.errorTopic, t.state.key, &t.msg, t.Logger()); e != nil {
		t.appendPublish(t.action.errorTopic, e)
	}
}
