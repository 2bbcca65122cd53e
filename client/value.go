package client

import "github.com/grainmill/grainmill/internal/value"

// Value is a payload, a reply or a piece of state, and the same type as
// [github.com/grainmill/grainmill/handler.Value], which lists its methods. Text, Int, Float and Bytes panic on a
// value of another kind; Decode returns an error instead.
type Value = value.Value

// Text makes a text value.
func Text(s string) Value { return value.Text(s) }

// Int makes an integer value.
func Int(n int64) Value { return value.Int(n) }

// Float makes a floating-point value.
func Float(f float64) Value { return value.Float(f) }

// Bytes makes a value from a copy of b.
func Bytes(b []byte) Value { return value.Bytes(b) }

// JSON makes a value by encoding x. Like handler.JSON, it panics if x has no JSON form; [Marshal] does not.
func JSON(x any) Value {
	v, err := value.Marshal(x)
	if err != nil {
		panic(err)
	}
	return v
}

// Marshal makes a value by encoding x as JSON.
func Marshal(x any) (Value, error) { return value.Marshal(x) }

// ParseJSON makes a value from JSON text.
func ParseJSON(text string) (Value, error) { return value.ParseJSON(text) }
