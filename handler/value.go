package handler

import (
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Value is a payload, a reply or a piece of state: text, an integer, a float, bytes or JSON. It never
// changes, and the zero Value is absent. Its methods are:
//
//	Text() string
//	Int() int64
//	Float() float64      // an integer reads as a float too
//	Bytes() []byte
//	Decode(dst any) error // as encoding/json would
//	Exists() bool
//	Kind() Kind
//	String() string      // as JSON
//
// An absent value reads as zero. Reading any other as the wrong kind panics, which ends the turn: with
// a dead letter or a rejection if it is a payload, and with a blocked grain if it is stored state.
// Returning the error of Decode does the same.
type Value = value.Value

// Kind says what a [Value] holds.
type Kind = value.Kind

// The kinds. KindJSON is for objects, arrays and booleans: a JSON string or number has its own kind.
const (
	KindAbsent = value.KindAbsent
	KindText   = value.KindText
	KindInt    = value.KindInt
	KindFloat  = value.KindFloat
	KindBytes  = value.KindBytes
	KindJSON   = value.KindJSON
)

// MessageID names a message. It can be compared, and its String method gives 32 hex digits.
type MessageID = wire.ID

// Text makes a text value.
func Text(s string) Value { return value.Text(s) }

// Int makes an integer value.
func Int(n int64) Value { return value.Int(n) }

// Float makes a floating-point value.
func Float(f float64) Value { return value.Float(f) }

// Bytes makes a value from a copy of b.
func Bytes(b []byte) Value { return value.Bytes(b) }

// JSON makes a value by encoding x as encoding/json would. It panics if x cannot be encoded.
func JSON(x any) Value {
	v, err := value.Marshal(x)
	if err != nil {
		panic(err)
	}
	return v
}
