package turn

import (
	"math"

	"github.com/grainmill/grainmill/internal/wire"
)

// A turn may take in the messages that follow its own. If it then fails they are run again one by one, so that only
// the guilty one pays.

func (t *Turn) mayBatch() bool {
	return !t.byTimer && t.msg.Caller == "" && t.message.Attempt == 1 && !t.job.Single && len(t.rest) < t.unbatch
}

// follow decodes the next message into m and takes it, if it can join the turn.
func (t *Turn) follow(m *wire.Message) bool {
	if t.rest == "" || wire.MessageAction(t.rest) != t.action.ID {
		return false
	}
	rest := wire.NextMessage(t.rest, m)
	if m.Caller != "" || t.timerDueBefore(m) {
		return false
	}
	t.rest, t.batched = rest, true
	return true
}

// Gather returns the turn's message, and for a batch action those that follow it for the same action.
// They all take effect with the turn.
func (t *Turn) Gather() []Message { return t.GatherUpTo(math.MaxInt) }

// GatherUpTo is Gather with a bound on the number of messages.
func (t *Turn) GatherUpTo(most int) []Message {
	batch := []Message{t.message}
	if !t.action.Batch || !t.mayBatch() {
		return batch
	}
	for m := new(wire.Message); len(batch) < most && t.follow(m); {
		batch = append(batch, Message{})
		t.describe(&batch[len(batch)-1], m, 1)
	}
	if t.batched {
		t.watch.setTag(0) // no one message is to blame if it hangs
	}
	return batch
}

// Next moves on to the action's next message, as if a new turn had begun, and reports whether it could. An action
// whose state is dear to load and save does that once for many messages.
func (t *Turn) Next() bool {
	var m wire.Message
	if t.timed || t.job.Retry != nil || !t.mayBatch() || t.runner.clock.Load() != t.began || !t.follow(&m) {
		return false
	}
	t.msg, t.children = m, 0
	t.followed++
	t.watch.begin(t.action, t.began, m.ID.Lo)
	t.describe(&t.message, &t.msg, 1)
	return true
}
