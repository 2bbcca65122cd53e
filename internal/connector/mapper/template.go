package mapper

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

var placeholder = regexp.MustCompile(`\{\{\s*([^{}"\s](?:[^{}"]*[^{}"\s])?)\s*\}\}`)

// Template is text with {{field}} in it.
type Template struct {
	texts  []string // one more than there are fields
	fields []field
}

// field is a member of an event. Without a schema its type is Object.
type field struct {
	name  string
	typ   schema.Type
	index int // in the schema, or -1
}

func findField(s schema.Schema, name string) (field, error) {
	if s == nil {
		return field{name, schema.Object, -1}, nil
	}
	i, err := s.Lookup(name)
	return field{name, s[i].Type, i}, err
}

// ParseTemplate checks a template against a schema, which may be nil.
func ParseTemplate(text string, s schema.Schema) (*Template, error) {
	t := &Template{texts: placeholder.Split(text, -1)}
	for _, match := range placeholder.FindAllStringSubmatch(text, -1) {
		f, err := findField(s, match[1])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", match[0], err)
		}
		t.fields = append(t.fields, f)
	}
	return t, nil
}

// SoleField returns the field's name if text is one {{field}} and nothing else.
func SoleField(text string) (name string, ok bool) {
	if match := placeholder.FindStringSubmatch(text); match != nil && match[0] == strings.TrimSpace(text) {
		return match[1], true
	}
	return "", false
}

// Fields returns the names that the template uses.
func (t *Template) Fields() (names []string) {
	for _, f := range t.fields {
		names = append(names, f.name)
	}
	return names
}

// Rewrite changes the text around the fields. What it puts there is never taken for a field.
func (t *Template) Rewrite(change func(string) (string, error)) (err error) {
	for i := 0; i < len(t.texts) && err == nil; i++ {
		t.texts[i], err = change(t.texts[i])
	}
	return err
}

// Text fills in the fields as plain text.
func (t *Template) Text(e *Event) (string, error) {
	if len(t.fields) == 0 {
		return t.texts[0], nil
	}
	b, err := t.fill(nil, e, func(b []byte, i int, cell value.Value) ([]byte, error) {
		return append(b, plain(t.fields[i].typ, cell)...), nil
	})
	return string(b), err
}

func (t *Template) fill(b []byte, e *Event, write func(b []byte, i int, cell value.Value) ([]byte, error)) ([]byte, error) {
	for i, f := range t.fields {
		cell, err := e.cell(f)
		if err == nil {
			b, err = write(append(b, t.texts[i]...), i, cell)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.name, err)
		}
	}
	return append(b, t.texts[len(t.fields)]...), nil
}
