package mapper

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Decoder reads the events of a message. Each format turns a message into records of JSON, and what follows is
// the same for all: picking the fields, and fitting them to the schema.
type Decoder struct {
	spec    Spec
	records func(message string, emit func(value.Value) error) error
	picks   []pick
	// Properties names the trp: properties that it asks for.
	Properties []string
}

// pick says where a field comes from: a property, a path, or else the member of its own name.
type pick struct {
	schema.Field
	property, path string
}

// Origin is what came with a message.
type Origin struct {
	Property func(name string) (string, bool)
	// Request is the event that the message answers. It supplies the fields and properties that the message lacks.
	Request value.Value
}

// NewDecoder checks a mapping for reading.
func NewDecoder(s Spec) (_ *Decoder, err error) {
	d := &Decoder{spec: s}
	fields := slices.Clone(s.Schema)
	for _, name := range slices.Sorted(maps.Keys(s.Attributes)) {
		if s.Schema == nil {
			fields = append(fields, schema.Field{Name: name, Type: schema.Object})
		} else if _, err := s.Schema.Lookup(name); err != nil {
			return nil, fmt.Errorf("attributes: %w", err)
		}
	}
	for _, f := range fields {
		p := pick{Field: f}
		if property, ok := strings.CutPrefix(s.Attributes[f.Name], "trp:"); ok {
			p.property, d.Properties = property, append(d.Properties, property)
		} else if path := s.Attributes[f.Name]; path != "" {
			if p.path, err = d.parsePath(path); err != nil {
				return nil, fmt.Errorf("attribute %s: %w", f.Name, err)
			}
		}
		d.picks = append(d.picks, p)
	}
	err = map[app.Format]func() error{app.JSON: d.readJSON, app.Text: d.readText, app.XML: d.readXML, app.Protobuf: d.readProtobuf}[s.Format]()
	return d, err
}

func (d *Decoder) parsePath(path string) (string, error) {
	steps, err := []string{path}, error(nil)
	switch d.spec.Format {
	case app.JSON, app.Protobuf:
		steps, err = jsonPath(path)
	case app.XML:
		steps, err = xmlPath(path)
	}
	return joinPath(steps), err
}

func joinPath(steps []string) string {
	escaped := make([]string, len(steps))
	for i, step := range steps {
		escaped[i] = gjson.Escape(step)
	}
	return cmp.Or(strings.Join(escaped, "."), "@this")
}

// Decode emits the payload of each event in a message. They may share the message's memory.
func (d *Decoder) Decode(message string, o Origin, emit func(value.Value) error) error {
	if d.spec.Format != app.Protobuf {
		if message = strings.TrimPrefix(message, "\uFEFF"); !utf8.ValidString(message) {
			return errors.New("the message is not UTF-8 text")
		}
	}
	count := 0
	one := func(record value.Value) error {
		payload, err := d.shape(record, o)
		if err == nil {
			err = emit(payload)
		}
		if count++; err != nil && count > 1 {
			return fmt.Errorf("event %d: %w", count, err)
		}
		return err
	}
	if o.Request.Exists() && d.spec.Format != app.Protobuf && strings.TrimSpace(message) == "" {
		return one(value.FromValidJSON("{}"))
	}
	return d.records(message, one)
}

func (d *Decoder) shape(record value.Value, o Origin) (value.Value, error) {
	inner := record
	if d.spec.Format == app.JSON {
		inner = unwrap(record, d.spec.Schema)
	}
	typed := d.spec.Format == app.JSON || d.spec.Format == app.Protobuf
	switch mapped := len(d.spec.Attributes) > 0; {
	case !inner.Exists():
		return inner, errors.New("an event cannot be null")
	case mapped:
	case d.spec.Schema == nil && (!isObject(o.Request) || !isObject(inner)):
		return inner, nil
	case d.spec.Schema != nil && !isObject(inner):
		return inner, d.spec.Schema.Check(inner)
	case typed && !o.Request.Exists() && d.spec.Schema.Check(inner) == nil:
		return inner, nil
	}
	return d.assemble(record, inner, o, typed)
}

// assemble builds an object of the picked fields, followed by what else the record and the request have.
func (d *Decoder) assemble(record, inner value.Value, o Origin, typed bool) (value.Value, error) {
	own, err := membersOf(inner)
	if err != nil {
		return inner, err
	}
	asked, _ := membersOf(o.Request) // a topic has taken it, so the first of two members will do
	b := append(make([]byte, 0, value.Size(inner)+64), '{')
	for _, p := range d.picks {
		var found gjson.Result
		isText := !typed
		switch {
		case p.property != "":
			if text, ok := o.Property(p.property); ok {
				found, isText = gjson.Result{Type: gjson.String, Str: strings.ToValidUTF8(text, "\uFFFD")}, true
			} else {
				found, isText = asked.get(p.property), false
			}
		case p.path != "":
			if found = gjson.Get(record.String(), p.path); !found.Exists() {
				found = gjson.Get(inner.String(), p.path)
			}
		default:
			if found = own.get(p.Name); !found.Exists() {
				found, isText = asked.get(p.Name), false
			}
		}
		if !found.Exists() && !d.spec.AllowMissing {
			return inner, fmt.Errorf("field %q is missing: the message has no %s", p.Name, cmp.Or(d.spec.Attributes[p.Name], "such member"))
		}
		cell, err := fit(p.Type, found, isText && d.spec.Schema != nil)
		if err != nil {
			return inner, fmt.Errorf("field %q: %w", p.Name, err)
		}
		if b = appendName(b, p.Name); p.Type == schema.Object { // only its fraction says that a number is a double
			b = appendCell(b, p.Type, cell)
		} else {
			b = p.Type.AppendJSON(b, cell)
		}
	}
	if len(d.spec.Attributes) > 0 {
		own = members{}
	}
	for i, name := range slices.Concat(own.names, asked.names) {
		member, overlaid := own.byName[name]
		if i >= len(own.names) {
			if member = asked.get(name); overlaid {
				continue
			}
		}
		if !slices.ContainsFunc(d.picks, func(p pick) bool { return p.Name == name }) {
			b = append(appendName(b, name), member.Raw...)
		}
	}
	return value.FromValidJSON(wire.View(append(b, '}'))), nil
}

// appendName begins a member of the object that b ends in.
func appendName(b []byte, name string) []byte {
	if b[len(b)-1] != '{' {
		b = append(b, ',')
	}
	return append(value.AppendJSON(b, value.Text(name)), ':')
}

type members struct {
	names  []string
	byName map[string]gjson.Result
}

func (m members) get(name string) gjson.Result { return m.byName[name] }

func membersOf(v value.Value) (m members, err error) {
	if !isObject(v) {
		return m, nil
	}
	m.byName = map[string]gjson.Result{}
	gjson.Parse(value.Raw(v)).ForEach(func(name, member gjson.Result) bool {
		if _, seen := m.byName[name.Str]; seen {
			err = fmt.Errorf("field %.80q appears twice", name.Str)
		} else {
			m.names, m.byName[name.Str] = append(m.names, name.Str), member
		}
		return true
	})
	return m, err
}

// fit converts what Siddhi's own readers would: a number in a string, and the reverse. Siddhi writes null as
// "undefined". With isText, a string is all that the format has for any type.
func fit(t schema.Type, r gjson.Result, isText bool) (value.Value, error) {
	switch {
	case r.Type == gjson.Null:
		return value.Value{}, nil
	case r.Type == gjson.String && (t == schema.String || t == schema.Object && !isText):
		return value.Text(r.Str), nil
	case r.Type == gjson.String && t == schema.Object:
		if cell, err := value.ParseJSON(r.Str); err == nil {
			return cell, nil
		}
		return value.Text(r.Str), nil
	case r.Type == gjson.String && r.Str == "undefined":
		return value.Value{}, nil
	case r.Type == gjson.String && (isText || strings.TrimSpace(r.Str) != ""):
		return t.FromText(r.Str)
	case t == schema.Object:
		return value.FromValidJSON(r.Raw), nil
	case r.Type == gjson.JSON || r.Type == gjson.String:
		return value.Value{}, fmt.Errorf("%.60s is not %s", r.Raw, t.Noun())
	}
	return t.FromText(r.Raw)
}
