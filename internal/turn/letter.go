package turn

import (
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Bury makes a dead letter of a new message to an action of this grain, and lets the turn go on. It is for
// what a turn has been handed and cannot use, such as a response. Retrying the letter runs that action.
func (t *Turn) Bury(action string, v value.Value, headers wire.Headers, cause error) {
	checkSize("the payload", len(value.Raw(v)), limit.Batch)
	m := wire.Message{Action: t.findAction(t.table.Name, action).ID, ID: t.child(), At: t.msg.At, Time: t.msg.At, Payload: v, Headers: headers}
	t.effects = wire.AppendMessage(wire.AppendString(wire.AppendUint(append(t.effects, byte(wire.EffectDead)), 1), errorText(cause)), &m)
	t.checkRoom()
}
