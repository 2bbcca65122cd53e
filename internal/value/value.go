// Package value implements the immutable, self-describing values that payloads and state are made of.
package value

import (
	"fmt"
	"math"
	"strconv"
)

// Kind says what a Value holds. The numbers are stored on disk.
type Kind uint8

// The kinds. KindJSON holds what no other kind does: objects, arrays, booleans and outsize numbers.
const (
	KindAbsent Kind = iota
	KindText
	KindInt
	KindFloat
	KindBytes
	KindJSON
)

func (k Kind) String() string {
	return [...]string{"nothing", "text", "an integer", "a float", "bytes", "JSON"}[k]
}

// Value is text, an integer, a float, bytes or JSON. The zero Value is absent.
type Value struct {
	str     string
	num     uint64
	kind    Kind
	payload bool
}

// Text makes a text value.
func Text(s string) Value { return Value{kind: KindText, str: s} }

// Int makes an integer value.
func Int(n int64) Value { return Value{kind: KindInt, num: uint64(n)} }

// Float makes a floating-point value.
func Float(f float64) Value { return Value{kind: KindFloat, num: math.Float64bits(f)} }

// Bytes makes a value from a copy of b.
func Bytes(b []byte) Value { return Value{kind: KindBytes, str: string(b)} }

// SharedBytes makes a bytes value that shares s's memory.
func SharedBytes(s string) Value { return Value{kind: KindBytes, str: s} }

// Kind returns what v holds.
func (v Value) Kind() Kind { return v.kind }

// Exists reports whether v holds anything.
func (v Value) Exists() bool { return v.kind != KindAbsent }

// Text returns the text, or "" if v is absent. It panics with a *ReadError on any other kind.
func (v Value) Text() string {
	if v.kind != KindText {
		v.mustBeAbsent(KindText)
	}
	return v.str
}

// Int returns the integer, or 0 if v is absent. It panics with a *ReadError on any other kind.
func (v Value) Int() int64 {
	if v.kind != KindInt {
		v.mustBeAbsent(KindInt)
	}
	return int64(v.num)
}

// Float returns the number, or 0 if v is absent. It panics with a *ReadError if v is no number.
func (v Value) Float() float64 {
	switch v.kind {
	case KindFloat:
		return math.Float64frombits(v.num)
	case KindInt:
		return float64(int64(v.num))
	case KindJSON:
		if f, err := strconv.ParseFloat(v.str, 64); err == nil {
			return f
		}
	}
	v.mustBeAbsent(KindFloat)
	return 0
}

// Bytes returns a copy of the bytes, or nil if v is absent. It panics with a *ReadError on any other kind.
func (v Value) Bytes() []byte {
	if v.kind != KindBytes {
		v.mustBeAbsent(KindBytes)
		return nil
	}
	return []byte(v.str)
}

func (v Value) mustBeAbsent(want Kind) {
	if v.kind != KindAbsent {
		panic(&ReadError{InPayload: v.payload, Err: fmt.Errorf("it holds %s, not %s", v.kind, want)})
	}
}

// ReadError says that a value was read as something that it is not.
type ReadError struct {
	InPayload bool // the value came with a message, so no retry can help
	Err       error
}

func (e *ReadError) Error() string {
	if e.InPayload {
		return "cannot read the payload: " + e.Err.Error()
	}
	return "cannot read the value: " + e.Err.Error()
}

func (e *ReadError) Unwrap() error { return e.Err }

// AsPayload marks v as having come with a message.
func AsPayload(v Value) Value {
	v.payload = true
	return v
}

// Raw returns the text, bytes or JSON that v holds, without a copy.
func Raw(v Value) string { return v.str }
