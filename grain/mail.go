package grain

import (
	"fmt"

	"github.com/cockroachdb/pebble/v2"
	"github.com/klauspost/compress/s2"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
	"github.com/grainmill/grainmill/topic"
)

// Mail is sends and publishes for another shard, encoded as a turn's effects are. Many make one event of
// the outbox, whose time is their earliest cause. It is compressed with S2, as every replica writes it to disk, and
// messages have much in common.

func (d *Dispatcher) mailMessage(shard, table uint32, key, message string) {
	b := wire.AppendString(wire.AppendUint(append(d.openMail(shard), byte(wire.EffectSend)), uint64(table)), key)
	d.open.mail[shard] = append(b, message...)
}

func (d *Dispatcher) mailEvent(shard, topic uint32, event string) {
	b := wire.AppendUint(append(d.openMail(shard), byte(wire.EffectPublish)), uint64(topic))
	d.open.mail[shard] = append(b, event...)
}

func (d *Dispatcher) openMail(shard uint32) []byte {
	if d.open.mail == nil {
		d.open.mail, d.open.mailed = make([][]byte, d.Shards), true
	}
	d.open.cause = min(d.open.cause, d.cause)
	if len(d.open.mail[shard]) >= blockBytes {
		d.closeMail(shard)
	}
	return d.open.mail[shard]
}

func (d *Dispatcher) closeMail(shard uint32) {
	if mail := d.open.mail[shard]; len(mail) > 0 {
		d.squeezed = s2.Encode(d.squeezed[:cap(d.squeezed)], mail)
		event := wire.AppendEvent(make([]byte, 0, len(d.squeezed)+16), &wire.Event{Time: d.open.cause, HasTime: true, Payload: value.SharedBytes(wire.View(d.squeezed))})
		d.open.log(Outbox(d.App.ID, shard), wire.View(event), false, 0)
		d.open.bytes += len(mail) - len(d.squeezed) // an epoch is bounded by the work in it
		d.open.mail[shard] = mail[:0]
	}
}

// admitMail comes before the topics, so that what has been begun is finished first.
func (d *Dispatcher) admitMail() {
	for more := len(d.mail) > 0; more; {
		more = false
		d.mailTurn++
		for i := range d.mail {
			in := d.mail[(d.mailTurn+i)%len(d.mail)]
			e, err := in.cursor.Next()
			if e != nil && err == nil && d.room() && !d.full() {
				d.cause = e.Time
				d.unsqueezed, err = readMail(e, d.unsqueezed, d.deliverMessage, d.deliverEvent)
				in.cursor.Advance()
				more, d.open.mailed, d.open.cause, d.cause = true, true, min(d.open.cause, d.cause), 0
			}
			if err != nil {
				d.fail(fmt.Errorf("mail from shard %d: %w", in.shard, err))
				return
			}
		}
	}
}

// A deploy may have dropped the table or the topic since.

func (d *Dispatcher) deliverMessage(table uint32, key, message string) {
	if t := d.tables[table]; t != nil {
		d.enqueueHere(t, key, message)
	}
}

func (d *Dispatcher) deliverEvent(id uint32, event string) {
	if d.topics[id] != nil {
		d.open.log(topic.Log(id), event, false, 0)
		d.open.moved = true
	}
}

// readMail returns scratch for the next call.
func readMail(e *wire.Event, scratch []byte, message func(table uint32, key, message string), event func(topic uint32, event string)) ([]byte, error) {
	mail, err := s2.Decode(scratch, wire.Bytes(value.Raw(e.Payload)))
	if err != nil {
		return nil, err
	}
	r := wire.NewReader(wire.View(mail))
	for r.More() {
		switch effect, id := wire.Effect(r.Byte()), r.Uint32(); effect {
		case wire.EffectSend:
			message(id, r.Text(), r.Message())
		case wire.EffectPublish:
			before := r.Rest()
			r.Event(new(wire.Event))
			event(id, before[:len(before)-len(r.Rest())])
		default:
			r.Fail()
		}
	}
	return mail, r.Err()
}

// MailUses adds to used the ids of the tables, actions and topics that an outbox has mail for from an offset on.
func MailUses(db pebble.Reader, outbox topic.Log, from uint64, end topic.End, used map[uint32]bool) error {
	for c := outbox.Cursor(from); ; c.Advance() {
		e, err := c.Peek(db, end)
		if e != nil && err == nil {
			_, err = readMail(e, nil,
				func(table uint32, _, message string) { used[table], used[wire.MessageAction(message)] = true, true },
				func(topic uint32, _ string) { used[topic] = true })
		}
		if e == nil || err != nil {
			return err
		}
	}
}
