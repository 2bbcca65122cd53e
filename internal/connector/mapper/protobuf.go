package mapper

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// matchField finds a field by its name, or else by one that differs only in case and underscores.
func matchField(m protoreflect.MessageDescriptor, name string) (protoreflect.FieldDescriptor, error) {
	if f := m.Fields().ByName(protoreflect.Name(name)); f != nil {
		return f, nil
	}
	var names []string
	var near []protoreflect.FieldDescriptor
	for i := range m.Fields().Len() {
		f := m.Fields().Get(i)
		names = append(names, string(f.Name()))
		if strings.EqualFold(strings.ReplaceAll(names[i], "_", ""), strings.ReplaceAll(name, "_", "")) {
			near = append(near, f)
		}
	}
	if len(near) == 1 {
		return near[0], nil
	}
	return nil, fmt.Errorf("message %s has no field %.80q; it has (%s)", m.FullName(), name, strings.Join(names, ", "))
}

// matchPath is matchField through nested messages. It also returns the path as the messages spell it.
func matchPath(m protoreflect.MessageDescriptor, path string) (f protoreflect.FieldDescriptor, steps []string, err error) {
	if steps, err = jsonPath(path); err != nil {
		return nil, nil, err
	}
	for i, step := range steps {
		if f != nil && (f.IsList() || f.IsMap() || wellKnown(m)) {
			return nil, steps, nil // what is in there is known only from a message
		}
		if m == nil {
			return nil, nil, fmt.Errorf("field %s is not a message, so it has no %s", f.Name(), step)
		}
		if f, err = matchField(m, step); err != nil {
			return nil, nil, err
		}
		steps[i], m = string(f.Name()), f.Message()
	}
	return f, steps, nil
}

// wellKnown reports whether a message has a JSON form of its own, as a Timestamp does.
func wellKnown(m protoreflect.MessageDescriptor) bool {
	return m != nil && m.FullName().Parent() == "google.protobuf"
}

func checkFit(name string, t schema.Type, f protoreflect.FieldDescriptor) error {
	var fits bool
	noun := f.Kind().String()
	switch kind := f.Kind(); {
	case t == schema.Object:
		fits = true
	case f.IsMap() || f.IsList() || f.Message() != nil:
		fits, noun = !f.IsList() && wellKnown(f.Message()), "a map, a list or a message, which needs an object"
	case kind == protoreflect.BoolKind:
		fits = t == schema.Bool
	case kind == protoreflect.StringKind || kind == protoreflect.BytesKind:
		fits = t == schema.String
	default: // a string holds an enum's name, or a number too large for a long
		fits = t != schema.Bool
	}
	if !fits {
		return fmt.Errorf("field %s is %s, and %s is %s", name, t.Noun(), f.FullName(), noun)
	}
	return nil
}

func (d *Decoder) readProtobuf() error {
	message := d.spec.Message
	w := &protoWriter{names: map[protoreflect.FieldDescriptor]string{}, numbered: map[protoreflect.FieldDescriptor]bool{}}
	for i, p := range d.picks {
		var f protoreflect.FieldDescriptor
		var err error
		steps := []string{p.Name}
		if p.property != "" {
			continue
		} else if p.path != "" {
			f, steps, err = matchPath(message, d.spec.Attributes[p.Name])
		} else if f, err = matchField(message, p.Name); err != nil && (d.spec.spare(p.Name) || d.spec.AllowMissing) {
			continue
		}
		if err == nil && f != nil {
			err, w.numbered[f] = checkFit(p.Name, p.Type, f), p.Type.Numeric()
		}
		switch {
		case err != nil:
			return err
		case p.path != "":
			d.picks[i].path = joinPath(steps)
		case len(d.spec.Attributes) > 0 || d.spec.Schema.Index(string(f.Name())) >= 0:
			if string(f.Name()) != p.Name {
				d.picks[i].path = joinPath([]string{string(f.Name())})
			}
		default:
			w.names[f] = p.Name
		}
	}
	d.records = func(raw string, emit func(value.Value) error) error {
		m := dynamicpb.NewMessage(message)
		if err := unmarshal(raw, m); err != nil {
			return fmt.Errorf("the message is not a %s: %w", message.FullName(), err)
		}
		b, err := w.appendFields(make([]byte, 0, 2*len(raw)+128), m, true)
		if err != nil {
			return err
		}
		return emit(value.FromValidJSON(wire.View(b)))
	}
	return nil
}

// unmarshal survives protobuf's panic at a dynamic message whose map entry repeats its key under another wire type.
func unmarshal(raw string, m proto.Message) (err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	return proto.UnmarshalOptions{RecursionLimit: maxProtoDepth}.Unmarshal(wire.Bytes(raw), m)
}

// slot is a place in a message that an event's field fills.
type slot struct {
	name  string
	from  field
	inner []*slot // if it is a message whose fields are filled one by one
}

func addSlot(slots []*slot, steps []string, from field) ([]*slot, error) {
	i := slices.IndexFunc(slots, func(s *slot) bool { return s.name == steps[0] })
	switch {
	case i >= 0 && (len(steps) == 1 || slots[i].inner == nil):
		return nil, fmt.Errorf("%s is filled twice", steps[0])
	case i < 0:
		i, slots = len(slots), append(slots, &slot{name: steps[0], from: from})
	}
	var err error
	if len(steps) > 1 {
		slots[i].inner, err = addSlot(slots[i].inner, steps[1:], from)
	}
	return slots, err
}

func appendSlots(b []byte, slots []*slot, e *Event) (_ []byte, err error) {
	b = append(b, '{')
	for _, s := range slots {
		if b = appendName(b, s.name); s.inner != nil {
			if b, err = appendSlots(b, s.inner, e); err != nil {
				return nil, err
			}
			continue
		}
		cell, err := e.cell(s.from)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", s.from.name, err)
		}
		b = s.from.typ.AppendJSON(b, cell)
	}
	return append(b, '}'), nil
}

func planSlots(s Spec) (slots []*slot, _ error) {
	fields := s.Fields
	if len(fields) == 0 {
		fields = map[string]string{}
		for _, from := range s.Schema {
			if f, err := matchField(s.Message, from.Name); err == nil {
				if fields[string(f.Name())] != "" {
					return nil, fmt.Errorf("%s is filled twice", f.Name())
				}
				fields[string(f.Name())] = from.Name
			} else if !s.spare(from.Name) {
				return nil, fmt.Errorf("%w; rename the event's field, or say in the map's payload what fills each", err)
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		from, fieldErr := findField(s.Schema, fields[path])
		f, steps, err := matchPath(s.Message, path)
		if err = errors.Join(fieldErr, err); err == nil && len(steps) == 0 {
			err = errors.New("name a field of the message")
		}
		if err == nil && f != nil {
			err = checkFit(from.name, from.typ, f)
		}
		if err == nil {
			slots, err = addSlot(slots, steps, from)
		}
		if err != nil {
			return nil, err
		}
	}
	return slots, nil
}

// protobufEncoder goes by way of protobuf's JSON form, whose reader knows every type and checks every range.
func protobufEncoder(s Spec) (Encoder, error) {
	slots, err := planSlots(s)
	return func(e *Event) (_ []byte, err error) {
		b := make([]byte, 0, value.Size(e.payload)+64)
		if s.Schema != nil || slots != nil {
			b, err = appendSlots(b, slots, e)
		} else if b = append(b, '{'); e.payload.Exists() {
			err = e.each(nil, func(name string, _ schema.Type, cell value.Value) error {
				f, err := matchField(s.Message, name)
				if err == nil {
					b = value.AppendJSON(appendName(b, string(f.Name())), cell)
				} else if !s.spare(name) {
					return err
				}
				return nil
			})
			b = append(b, '}')
		} else {
			b = append(b, '}')
		}
		if err != nil {
			return nil, err
		}
		m := dynamicpb.NewMessage(s.Message)
		if err := protojson.Unmarshal(b, m); err != nil {
			return nil, fmt.Errorf("the event does not fit %s: %w", s.Message.FullName(), err)
		}
		return proto.MarshalOptions{Deterministic: true}.Marshal(m)
	}, err
}
