// Package mapper converts between events and the messages of sources and sinks: JSON, text, XML and protobuf,
// in the shapes that Siddhi's mappers give them.
package mapper

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

// Spec is what an encoder or a decoder is built from.
type Spec struct {
	app.Mapping
	Schema  schema.Schema                  // of the events, or nil
	Message protoreflect.MessageDescriptor // with app.Protobuf
	// Spare reports the fields that Message need not have, as they travel another way. It may be nil.
	Spare func(field string) bool
}

func (s *Spec) spare(field string) bool { return s.Spare != nil && s.Spare(field) }

// Event is a payload that is being written.
type Event struct {
	payload value.Value
	row     schema.Row
}

// Read makes an Event. A payload from before its topic had this schema may not fit it.
func Read(s schema.Schema, payload value.Value) (*Event, error) {
	e := &Event{payload: payload}
	if s == nil {
		return e, nil
	}
	e.row = make(schema.Row, len(s))
	return e, s.Decode(payload, e.row)
}

func isObject(v value.Value) bool { return v.Kind() == value.KindJSON && value.Raw(v)[0] == '{' }

var errMissing = errors.New("the event does not have it")

func (e *Event) cell(f field) (value.Value, error) {
	if f.index >= 0 {
		return e.row[f.index], nil
	}
	cell := value.Field(e.payload, f.name)
	if !cell.Exists() && (!isObject(e.payload) || !gjson.Get(value.Raw(e.payload), gjson.Escape(f.name)).Exists()) {
		return cell, errMissing
	}
	return cell, nil
}

// each visits the fields of the schema, or without one the payload's members.
func (e *Event) each(s schema.Schema, visit func(name string, t schema.Type, cell value.Value) error) (err error) {
	for i, f := range s {
		if err := visit(f.Name, f.Type, e.row[i]); err != nil {
			return fmt.Errorf("field %q: %w", f.Name, err)
		}
	}
	if s != nil {
		return nil
	}
	if !isObject(e.payload) {
		return errors.New("the payload is not a JSON object, so it has no fields to write")
	}
	gjson.Parse(value.Raw(e.payload)).ForEach(func(name, member gjson.Result) bool {
		if err = visit(name.Str, schema.Object, value.FromValidJSON(member.Raw)); err != nil {
			err = fmt.Errorf("field %q: %w", name.Str, err)
		}
		return err == nil
	})
	return err
}

// appendCell appends JSON. A float always gets a fraction or an exponent, without which Siddhi drops the event.
func appendCell(b []byte, t schema.Type, cell value.Value) []byte {
	start := len(b)
	if b = t.AppendJSON(b, cell); cell.Kind() == value.KindFloat && !bytes.ContainsAny(b[start:], ".eIN") {
		b = append(b, ".0"...)
	}
	return b
}

// plain returns a cell as it reads inside other text.
func plain(t schema.Type, cell value.Value) string {
	if cell.Kind() == value.KindText {
		return cell.Text()
	}
	return string(appendCell(nil, t, cell))
}

// Encoder writes an event as a message. An error means that no retry can help.
type Encoder func(*Event) ([]byte, error)

// NewEncoder checks a mapping for writing.
func NewEncoder(s Spec) (Encoder, error) {
	if s.Format == app.Protobuf {
		return protobufEncoder(s)
	}
	if s.Template == "" {
		return map[app.Format]func(Spec) (Encoder, error){app.JSON: jsonEncoder, app.Text: textEncoder, app.XML: xmlEncoder}[s.Format](s)
	}
	t, err := ParseTemplate(s.Template, s.Schema)
	if err != nil {
		return nil, err
	}
	switch _, sole := SoleField(s.Template); {
	case s.Format == app.Text, sole && s.Enclosing == "": // the field is the message
		return func(e *Event) ([]byte, error) { text, err := t.Text(e); return []byte(text), err }, nil
	case s.Format == app.XML:
		return xmlTemplate(s, t)
	}
	return jsonTemplate(s, t)
}
