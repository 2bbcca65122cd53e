package schema

import (
	"fmt"
	"math"
	"strconv"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/value"
)

// Check returns an error that names the field if payload does not fit.
func (s Schema) Check(payload value.Value) error { return s.Decode(payload, nil) }

// Decode fills row, which is as long as s or nil, from a JSON object. Each field must be there once,
// though it may be null. Other members are passed over. The cells share the payload's memory.
func (s Schema) Decode(payload value.Value, row Row) (err error) {
	text := value.Raw(payload)
	if payload.Kind() != value.KindJSON || text[0] != '{' {
		return fmt.Errorf("the payload must be a JSON object with the fields (%s), not %s", s, shorten(payload.String()))
	}
	if s.decodeFlat(text, row) {
		return nil
	}
	var seen [MaxFields / 64]uint64
	found, next := 0, 0
	gjson.Result{Type: gjson.JSON, Raw: text}.ForEach(func(name, member gjson.Result) bool {
		i := next // members mostly come in the schema's order
		if i == len(s) || s[i].Name != name.Str {
			if i = s.Index(name.Str); i < 0 {
				return true
			}
		}
		if seen[i/64]&(1<<(i%64)) != 0 {
			err = fmt.Errorf("field %q appears twice", name.Str)
			return false
		}
		seen[i/64] |= 1 << (i % 64)
		found, next = found+1, i+1
		cell, cause := s[i].Type.fromJSON(&member)
		if cause != nil {
			err = fmt.Errorf("field %q: %w", name.Str, cause)
		} else if row != nil {
			row[i] = cell
		}
		return err == nil
	})
	for i := 0; err == nil && found < len(s); i++ {
		if seen[i/64]&(1<<(i%64)) == 0 {
			err = s.missing(s[i].Name, text)
		}
	}
	return err
}

// missing also names a member that is no field, since that is often the same name misspelled.
func (s Schema) missing(field, object string) error {
	hint := "write null if it has no value"
	gjson.Parse(object).ForEach(func(name, _ gjson.Result) bool {
		known := s.Index(name.Str) >= 0
		if !known {
			hint = fmt.Sprintf("the event has %s, which is not in the schema", shorten(name.Raw))
		}
		return known
	})
	return fmt.Errorf("field %q is missing; %s", field, hint)
}

func (t Type) fromJSON(r *gjson.Result) (value.Value, error) {
	switch {
	case r.Type == gjson.Null:
		return value.Value{}, nil
	case r.Type == gjson.String && t == String:
		return value.Text(r.Str), nil
	case r.Type == gjson.Number && t == Double && !math.IsInf(r.Num, 0):
		return value.Float(r.Num), nil
	case r.Type == gjson.Number && t.Numeric():
		return t.number(r.Raw)
	case r.IsBool() && t == Bool, t == Object:
		return value.FromValidJSON(r.Raw), nil
	}
	return value.Value{}, t.mismatch(r.Raw)
}

// Encoder returns a function that appends a row as an object.
func (s Schema) Encoder() func(b []byte, row Row) []byte {
	heads, before := make([]string, len(s)), "{"
	for i, f := range s {
		heads[i], before = before+value.Text(f.Name).String()+":", ","
	}
	return func(b []byte, row Row) []byte {
		for i, head := range heads {
			b = s[i].Type.AppendJSON(append(b, head...), row[i])
		}
		return append(b, '}')
	}
}

// AppendJSON appends a cell of this type. A float gets only the digits that 32 bits hold.
func (t Type) AppendJSON(b []byte, cell value.Value) []byte {
	if cell.Kind() != value.KindFloat {
		return value.AppendJSON(b, cell)
	}
	f, format := cell.Float(), byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(b, f, format, -1, t.bits())
}
