package mapper

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/grainmill/grainmill/internal/schema"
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
