// Package schema types the fields of a topic's events, and converts between JSON payloads and rows.
package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Type is the type of a field. The numeric types are in the order in which they widen.
type Type uint8

// The types. A field of any type may be null.
const (
	String Type = iota
	Int         // 32 bits
	Long
	Float // 32 bits
	Double
	Bool
	Object // any JSON
)

var typeNames = []string{"string", "int", "long", "float", "double", "bool", "object"}

// ParseType reads a type's name, in any case.
func ParseType(name string) (Type, error) {
	if i := slices.Index(typeNames, strings.ToLower(name)); i >= 0 {
		return Type(i), nil
	}
	return 0, fmt.Errorf("unknown type %q; the types are %s", name, strings.Join(typeNames, ", "))
}

func (t Type) String() string { return typeNames[t] }

// Noun returns the name with its article, for messages.
func (t Type) Noun() string {
	if t == Int || t == Object {
		return "an " + t.String()
	}
	return "a " + t.String()
}

// Numeric reports whether t is one of the four number types.
func (t Type) Numeric() bool { return Int <= t && t <= Double }

// Integer reports whether t is Int or Long.
func (t Type) Integer() bool { return t == Int || t == Long }

// Field is one named, typed field.
type Field struct {
	Name string
	Type Type
}

// Schema lists the fields of an event. It is nil for a topic that takes any payload.
type Schema []Field

// MaxFields is the most fields that a schema may have.
const MaxFields = 1024

var (
	fieldSyntax = regexp.MustCompile("^\\s*(?:`([^`]+)`|([^\\s,`]+))\\s+(\\w+)\\s*(?:,|$)")
	plainName   = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
)

// Parse reads a schema written as "symbol string, amount double". A name may be in backquotes.
func Parse(text string) (Schema, error) {
	var s Schema
	for rest := text; strings.TrimSpace(rest) != ""; {
		m := fieldSyntax.FindStringSubmatch(rest)
		if m == nil {
			part, _, _ := strings.Cut(rest, ",")
			return nil, fmt.Errorf("%q is not a name and a type; write a schema as: symbol string, amount double", strings.TrimSpace(part))
		}
		name := m[1] + m[2]
		t, err := ParseType(m[3])
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		if s, err = s.With(Field{name, t}); err != nil {
			return nil, err
		}
		rest = rest[len(m[0]):]
	}
	if s == nil {
		return nil, errors.New("a schema needs at least one field, as in: symbol string, amount double")
	}
	return s, nil
}

// With appends a field, unless its name is taken or the schema is full.
func (s Schema) With(f Field) (Schema, error) {
	if s.Index(f.Name) >= 0 {
		return nil, fmt.Errorf("there are two fields named %q", f.Name)
	}
	if len(s) == MaxFields {
		return nil, fmt.Errorf("there are more than %d fields", MaxFields)
	}
	return append(s, f), nil
}

// Index returns the position of the field of that name, or -1.
func (s Schema) Index(name string) int {
	return slices.IndexFunc(s, func(f Field) bool { return f.Name == name })
}

// Lookup is Index with an error that lists the fields.
func (s Schema) Lookup(name string) (int, error) {
	if i := s.Index(name); i >= 0 {
		return i, nil
	}
	return 0, fmt.Errorf("there is no field %q in (%s)", name, s)
}

// String returns what Parse reads.
func (s Schema) String() string {
	parts := make([]string, len(s))
	for i, f := range s {
		parts[i] = Quote(f.Name) + " " + f.Type.String()
	}
	return strings.Join(parts, ", ")
}

// Quote puts a name in backquotes if a schema or a query needs it so.
func Quote(name string) string {
	if plainName.MatchString(name) {
		return name
	}
	return "`" + name + "`"
}

// MarshalText implements encoding.TextMarshaler.
func (s Schema) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Schema) UnmarshalText(text []byte) (err error) {
	if *s = nil; len(text) > 0 {
		*s, err = Parse(string(text))
	}
	return err
}
