package records

import (
	"cmp"
	"errors"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Keying is what the user said about keys. With neither Key nor KeyField, a record is keyed by its
// topic's key_name field, or by the empty key if the topic has none.
type Keying struct {
	Key      *string // one key for every record, as it is written in a command or URL
	KeyField string
	IDField  string // the field that gives each event's idempotency key
}

// Keyer makes events of records.
type Keyer struct {
	topic    *app.Topic
	key      string
	keyField string
	idField  string
}

// NewKeyer returns a Keyer for a topic. To key the records of a table, give a topic with its key type.
func NewKeyer(topic *app.Topic, keying Keying) (*Keyer, error) {
	k := &Keyer{topic: topic, keyField: cmp.Or(keying.KeyField, topic.KeyName), idField: keying.IDField}
	switch {
	case keying.Key != nil && keying.KeyField != "":
		return nil, fault.Invalid.Errorf("give a key or a key field, not both")
	case keying.Key != nil:
		key, err := topic.KeyType.Parse(*keying.Key)
		if err != nil {
			return nil, fault.Invalid.Errorf("%w", err)
		}
		k.key, k.keyField = key, ""
	case k.keyField == "" && topic.KeyType == app.KeyLong:
		return nil, fault.Invalid.Errorf("%s has long keys and no key_name; give a key or a key field", topic.Name)
	}
	return k, nil
}

// Fields returns the fields that each record must have, for Options.Required.
func (k *Keyer) Fields() []string {
	var fields []string
	for _, field := range []string{k.keyField, k.idField} {
		if field != "" {
			fields = append(fields, field)
		}
	}
	return fields
}

// Event sets e to the event of a record, admitted by the topic. The whole record is the payload.
func (k *Keyer) Event(record Record, e *wire.Event) (err error) {
	*e = wire.Event{Key: k.key, Payload: record.Value}
	if k.keyField != "" {
		if e.Key, err = fieldKey(record.Value, k.keyField, k.topic.KeyType); err != nil {
			return errorAt(record.Line, "key field %q: %w", k.keyField, err)
		}
	}
	if k.idField != "" {
		if e.ID, err = fieldKey(record.Value, k.idField, app.KeyString); err != nil {
			return errorAt(record.Line, "id field %q: %w", k.idField, err)
		}
		if e.ID == "" {
			return errorAt(record.Line, "id field %q: it is empty", k.idField)
		}
	}
	if err := k.topic.Admit(e); err != nil {
		return errorAt(record.Line, "%w", err)
	}
	return nil
}

func fieldKey(record value.Value, field string, keyType app.KeyType) (string, error) {
	if raw := value.Raw(record); record.Kind() != value.KindJSON || raw[0] != '{' {
		return "", errors.New("the record is not a JSON object, so it has no fields; give one key for all records")
	}
	return keyType.FromField(value.Field(record, field))
}
