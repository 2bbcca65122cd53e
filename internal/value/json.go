package value

import (
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/segmentio/encoding/json"
	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/limit"
)

// Marshal encodes x as JSON. A string, a number or null becomes the value of that kind.
func Marshal(x any) (Value, error) {
	b, err := json.Append(make([]byte, 0, 120), x, json.SortMapKeys)
	if err != nil {
		return Value{}, fmt.Errorf("encode JSON: %w", err)
	}
	return FromValidJSON(unsafe.String(unsafe.SliceData(b), len(b))), nil
}

// ParseJSON makes a value from JSON text. A string, a number or null becomes the value of that kind.
func ParseJSON(text string) (Value, error) {
	if err := checkJSON(text); err != nil {
		return Value{}, err
	}
	return FromValidJSON(strings.TrimSpace(text)), nil
}

func checkJSON(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("invalid JSON: it is not UTF-8")
	}
	if len(text) > limit.Depth && tooDeep(text) { // gjson recurses, and a stack overflow ends the process
		return fmt.Errorf("the JSON is nested deeper than the limit of %d levels", limit.Depth)
	}
	if gjson.Valid(text) {
		return nil
	}
	// The fast check gives no cause.
	if err := json.Unmarshal([]byte(text), new(json.RawMessage)); err != nil {
		return fmt.Errorf("invalid JSON: %w", err)
	}
	return errors.New("invalid JSON")
}

func tooDeep(text string) bool {
	if strings.Count(text, "[")+strings.Count(text, "{") <= limit.Depth {
		return false
	}
	depth, quoted := 0, false
	for i := 0; i < len(text) && depth <= limit.Depth; i++ {
		switch c := text[i]; {
		case c == '"':
			quoted = !quoted
		case c == '\\':
			i++
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > limit.Depth
}

// FromValidJSON is ParseJSON for text that is known to be valid, with no space around it.
func FromValidJSON(text string) Value {
	switch text[0] {
	case '{', '[', 't', 'f':
		return Value{kind: KindJSON, str: text}
	case 'n':
		return Value{}
	case '"':
		return Text(gjson.Parse(text).Str)
	}
	if !strings.ContainsAny(text, ".eE") {
		if n, err := strconv.ParseInt(text, 10, 64); err == nil {
			return Int(n)
		}
	} else if f, err := strconv.ParseFloat(text, 64); err == nil {
		return Float(f)
	}
	return Value{kind: KindJSON, str: text} // a number that 64 bits cannot hold keeps its digits
}

// Decode stores v in what dst points to, as encoding/json would. An absent value leaves it unchanged.
// The error is a *ReadError.
func (v Value) Decode(dst any) error {
	var text []byte
	switch v.kind {
	case KindAbsent:
		return nil
	case KindJSON:
		text = unsafe.Slice(unsafe.StringData(v.str), len(v.str))
	default:
		text = AppendJSON(nil, v)
	}
	if _, err := json.Parse(text, dst, 0); err != nil {
		return &ReadError{InPayload: v.payload, Err: err}
	}
	return nil
}

// AppendJSON appends v as JSON on one line. Bytes become base64 text, and so that the result is
// always JSON, NaN and the infinities become text too.
func AppendJSON(b []byte, v Value) []byte {
	switch v.kind {
	case KindText:
		return json.AppendEscape(b, v.str, 0)
	case KindInt:
		return strconv.AppendInt(b, int64(v.num), 10)
	case KindFloat:
		return appendFloat(b, math.Float64frombits(v.num))
	case KindBytes:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), []byte(v.str)), '"')
	case KindJSON:
		if strings.ContainsAny(v.str, "\r\n") {
			return append(b, gjson.Get(v.str, "@ugly").Raw...)
		}
		return append(b, v.str...)
	}
	return append(b, "null"...)
}

func appendFloat(b []byte, f float64) []byte {
	if out, err := json.Append(b, f, 0); err == nil {
		return out
	}
	return strconv.AppendQuote(b, strconv.FormatFloat(f, 'g', -1, 64))
}

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return AppendJSON(nil, v), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(text []byte) (err error) {
	*v, err = ParseJSON(string(text))
	return err
}

// String returns v as JSON.
func (v Value) String() string { return string(AppendJSON(nil, v)) }

// Field returns a top-level field of a JSON object. It is absent if v is no object or lacks the field.
func Field(v Value, name string) Value {
	if v.kind != KindJSON || v.str[0] != '{' {
		return Value{}
	}
	switch r := gjson.Get(v.str, gjson.Escape(name)); {
	case r.Type == gjson.String:
		return Text(r.Str)
	case r.Exists():
		return FromValidJSON(r.Raw)
	}
	return Value{}
}
