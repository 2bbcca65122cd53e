package schema

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/grainmill/grainmill/internal/value"
)

// Row holds one cell for each field of a schema. Null is the absent value, int and long are integers,
// float and double are finite floats, and a bool is JSON.
type Row []value.Value

var yes, no = value.FromValidJSON("true"), value.FromValidJSON("false")

// BoolCell makes a cell of type Bool.
func BoolCell(b bool) value.Value {
	if b {
		return yes
	}
	return no
}

// IsTrue reports whether a cell of type Bool is true. Null is not.
func IsTrue(cell value.Value) bool { return value.Raw(cell) == "true" }

// IntCell makes a cell of type Int or Long. It is null if n does not fit.
func (t Type) IntCell(n int64) value.Value {
	if t == Int && n != int64(int32(n)) {
		return value.Value{}
	}
	return value.Int(n)
}

// FloatCell makes a cell of type Float or Double. It is null if f does not fit or is not a number.
func (t Type) FloatCell(f float64) value.Value {
	if t == Float {
		f = float64(float32(f))
	}
	if !(math.Abs(f) <= math.MaxFloat64) {
		return value.Value{}
	}
	return value.Float(f)
}

// FromText reads a cell from text that carries no type, as in CSV. Blank text is null, except in a string.
func (t Type) FromText(text string) (value.Value, error) {
	if t == String {
		return value.Text(text), nil
	}
	switch text = strings.TrimSpace(text); {
	case text == "" || strings.EqualFold(text, "null"):
		return value.Value{}, nil
	case t == Object:
		return value.ParseJSON(text)
	case t != Bool:
		if strings.ContainsAny(text, "xX_") { // Go's own spellings
			return value.Value{}, t.mismatch(strconv.Quote(text))
		}
		return t.number(text)
	case strings.EqualFold(text, "true") || text == "1":
		return yes, nil
	case strings.EqualFold(text, "false") || text == "0":
		return no, nil
	}
	return value.Value{}, t.mismatch(strconv.Quote(text))
}

// number reads a cell of a numeric type.
func (t Type) number(text string) (value.Value, error) {
	var cell value.Value
	var err error
	switch t {
	case Int, Long:
		var n int64
		if n, err = parseInteger(text); err == nil {
			cell = t.IntCell(n)
		}
	default:
		var f float64
		if f, err = strconv.ParseFloat(text, t.bits()); err == nil {
			cell = t.FloatCell(f)
		}
	}
	switch {
	case cell.Exists():
		return cell, nil
	case errors.Is(err, strconv.ErrRange) || err == nil && t == Int:
		return cell, fmt.Errorf("%s is out of range for %s", shorten(text), t.Noun())
	}
	return cell, t.mismatch(text)
}

func (t Type) bits() int {
	if t == Int || t == Float {
		return 32
	}
	return 64
}

// parseInteger also takes 5.0 and 1e3, as programs that have only one number type write them. It moves
// the point in the text, because a float would round the digits.
func parseInteger(text string) (int64, error) {
	n, err := strconv.ParseInt(text, 10, 64)
	if err == nil {
		return n, nil
	}
	digits, exponent, scaled := strings.Cut(strings.ToLower(text), "e")
	whole, fraction, _ := strings.Cut(digits, ".")
	shift := uint64(0)
	if scaled {
		if shift, err = strconv.ParseUint(strings.TrimPrefix(exponent, "+"), 10, 8); err != nil {
			return 0, err
		}
	}
	fraction = strings.TrimRight(fraction, "0")
	if len(fraction) > int(shift) || !strings.ContainsAny(digits, "0123456789") {
		return 0, strconv.ErrSyntax
	}
	return strconv.ParseInt(whole+fraction+strings.Repeat("0", int(shift)-len(fraction)), 10, 64)
}

func (t Type) mismatch(shown string) error {
	return fmt.Errorf("%s is not %s", shorten(shown), t.Noun())
}

func shorten(text string) string {
	if len(text) <= 60 {
		return text
	}
	return strings.ToValidUTF8(text[:60], "") + "..."
}

// The times that an event may carry: the years 1 to 9999, in Unix milliseconds.
const (
	minTime = -62135596800000
	maxTime = 253402300799999
)

var timeLayouts = []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", "2006-01-02T15:04", time.DateOnly}

// Time reads a cell as a time: a long in Unix milliseconds, or text in ISO 8601, which is UTC unless it
// names an offset.
func Time(cell value.Value) (int64, error) {
	switch cell.Kind() {
	case value.KindInt:
		if ms := cell.Int(); minTime <= ms && ms <= maxTime {
			return ms, nil
		}
	case value.KindText:
		text := strings.Replace(strings.TrimSpace(cell.Text()), " ", "T", 1)
		for _, layout := range timeLayouts {
			if t, err := time.Parse(layout, text); err == nil {
				return t.UnixMilli(), nil
			}
		}
	}
	return 0, fmt.Errorf("%s is not a time; write Unix milliseconds in a long, or 2027-01-02T15:04:05Z in a string", shorten(cell.String()))
}
