package mapper

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

// envelope is the member under which Siddhi puts an event.
const envelope = "event"

var jsonStep = regexp.MustCompile(`^(?:\.([^.\[\]*()?@\s][^.\[\]*()]*)|\[(\d+)\]|\['([^']*)'\]|\["([^"]*)"\])`)

// jsonPath splits a JSONPath that names one place.
func jsonPath(path string) (steps []string, _ error) {
	rest, rooted := strings.CutPrefix(strings.TrimSpace(path), "$")
	if !rooted && !strings.HasPrefix(rest, "[") {
		rest = "." + rest
	}
	for rest != "" {
		match := jsonStep.FindStringSubmatch(rest)
		if match == nil {
			return nil, fmt.Errorf("%.80q is not a path to one value; write one such as $.order.items[0].name, without wildcards or filters", path)
		}
		steps, rest = append(steps, strings.Join(match[1:], "")), rest[len(match[0]):]
	}
	return steps, nil
}

func (d *Decoder) readJSON() error {
	var steps []string
	if d.spec.Enclosing != "" {
		var err error
		if steps, err = jsonPath(d.spec.Enclosing); err != nil {
			return err
		}
	}
	path := joinPath(steps)
	document := func(v value.Value, emit func(value.Value) error) (err error) {
		if len(steps) > 0 {
			found := gjson.Get(v.String(), path)
			if !found.Exists() {
				return fmt.Errorf("the message has nothing at %s", d.spec.Enclosing)
			}
			v = value.FromValidJSON(found.Raw)
		}
		if v.Kind() != value.KindJSON || value.Raw(v)[0] != '[' {
			return emit(v)
		}
		gjson.Parse(value.Raw(v)).ForEach(func(_, item gjson.Result) bool {
			err = emit(value.FromValidJSON(item.Raw))
			return err == nil
		})
		return err
	}
	d.records = func(message string, emit func(value.Value) error) error {
		return eachDocument(message, func(v value.Value) error { return document(v, emit) })
	}
	return nil
}

// eachDocument visits one JSON text, or those of JSON Lines.
func eachDocument(message string, visit func(value.Value) error) error {
	if strings.TrimSpace(message) == "" {
		return errors.New("the message is empty")
	}
	whole, wholeErr := value.ParseJSON(message)
	if wholeErr == nil {
		return visit(whole)
	}
	number, first := 0, true
	for line := range strings.Lines(message) {
		if number++; strings.TrimSpace(line) == "" {
			continue
		}
		v, err := value.ParseJSON(line)
		if err != nil && first {
			return wholeErr
		} else if err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if err := visit(v); err != nil {
			return err
		}
		first = false
	}
	return nil
}

// unwrap takes an event out of its envelope, if it is in one.
func unwrap(record value.Value, s schema.Schema) value.Value {
	if !isObject(record) {
		return record
	}
	var inner gjson.Result
	gjson.Result{Type: gjson.JSON, Raw: value.Raw(record)}.ForEach(func(name, member gjson.Result) bool {
		if name.Str != envelope || inner.Exists() || !member.IsObject() {
			inner = gjson.Result{}
			return false
		}
		inner = member
		return true
	})
	if !inner.Exists() || s.Index(envelope) >= 0 && !inner.Get(envelope).Exists() {
		return record
	}
	return value.FromValidJSON(inner.Raw)
}

// enclose returns the text that goes before and after an event.
func enclose(s Spec) (before, after string, _ error) {
	if s.Enclosing == "" {
		return "", "", nil
	}
	if strings.Contains(s.Enclosing, "[") {
		return "", "", fmt.Errorf("cannot write to %.80q; name members only, as in $.a.b", s.Enclosing)
	}
	steps, err := jsonPath(s.Enclosing)
	for _, step := range steps {
		before, after = before+"{"+value.Text(step).String()+":", after+"}"
	}
	return before, after, err
}

func jsonEncoder(s Spec) (Encoder, error) {
	before, after, err := enclose(s)
	return func(e *Event) ([]byte, error) {
		b := append(make([]byte, 0, value.Size(e.payload)+len(before)+len(after)+32), before...)
		wrapped := !s.Bare && isObject(e.payload)
		if wrapped {
			b = append(b, `{"`+envelope+`":`...)
		}
		if s.Schema == nil {
			b = appendCell(b, schema.Object, e.payload)
		} else {
			b = append(b, '{')
			for i, f := range s.Schema {
				b = appendCell(appendName(b, f.Name), f.Type, e.row[i])
			}
			b = append(b, '}')
		}
		if wrapped {
			b = append(b, '}')
		}
		return append(b, after...), nil
	}, err
}

// jsonTemplate writes a field between quotes as escaped text, and any other as a JSON value.
func jsonTemplate(s Spec, t *Template) (Encoder, error) {
	before, after, err := enclose(s)
	if err != nil {
		return nil, err
	}
	quoted, inside, sample := make([]bool, len(t.fields)), false, ""
	for i, text := range t.texts {
		for j := 0; j < len(text); j++ {
			switch text[j] {
			case '\\':
				j++
			case '"':
				inside = !inside
			}
		}
		switch sample += text; {
		case i == len(t.fields):
		case inside:
			quoted[i], sample = true, sample+"x" // which cannot complete an escape
		default:
			sample += "null"
		}
	}
	if _, err := value.ParseJSON(sample); err != nil {
		return nil, fmt.Errorf("the payload is not JSON once its fields are filled in (%w); mend it, or use the text mapper", err)
	}
	write := func(b []byte, i int, cell value.Value) ([]byte, error) {
		if !quoted[i] {
			return appendCell(b, t.fields[i].typ, cell), nil
		}
		text := value.Text(plain(t.fields[i].typ, cell)).String()
		return append(b, text[1:len(text)-1]...), nil
	}
	return func(e *Event) ([]byte, error) {
		b, err := t.fill(append(make([]byte, 0, len(sample)+value.Size(e.payload)), before...), e, write)
		return append(b, after...), err
	}, nil
}
