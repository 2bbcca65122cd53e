package mapper

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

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
