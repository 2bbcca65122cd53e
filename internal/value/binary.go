package value

import (
	"encoding/binary"
	"errors"
	"strings"
)

// Append appends the stored form of v: its kind, then 8 bytes for a number or else its bytes.
// An absent value takes no bytes.
func Append(b []byte, v Value) []byte {
	switch v.kind {
	case KindAbsent:
		return b
	case KindInt, KindFloat:
		return binary.LittleEndian.AppendUint64(append(b, byte(v.kind)), v.num)
	}
	return append(append(b, byte(v.kind)), v.str...)
}

// Size returns the number of bytes that Append adds.
func Size(v Value) int {
	switch v.kind {
	case KindAbsent:
		return 0
	case KindInt, KindFloat:
		return 9
	}
	return 1 + len(v.str)
}

// Load reads a stored form that Append wrote or Check passed. The result shares s's memory. A plugin could send
// anything, so what has no kind's shape reads as bytes.
func Load(s string) Value {
	if s == "" {
		return Value{}
	}
	switch kind := Kind(s[0]); {
	case kind == KindText || kind == KindJSON && len(s) > 1:
		return Value{kind: kind, str: s[1:]}
	case (kind == KindInt || kind == KindFloat) && len(s) == 9:
		return Value{kind: kind, num: binary.LittleEndian.Uint64([]byte(s[1:9]))}
	}
	return Value{kind: KindBytes, str: s[1:]}
}

// Check tests a stored form that came from outside.
func Check(s string) error {
	if s == "" {
		return nil
	}
	switch body := s[1:]; Kind(s[0]) {
	case KindText, KindBytes:
		return nil
	case KindInt, KindFloat:
		if len(body) == 8 {
			return nil
		}
	case KindJSON:
		if err := checkJSON(body); err != nil {
			return err
		}
		if strings.TrimSpace(body) == body && FromValidJSON(body).kind == KindJSON {
			return nil
		}
	}
	return errors.New("malformed value")
}

// Clone returns v in memory of its own, so that keeping it does not keep the buffer that it came in.
func Clone(v Value) Value {
	return Value{kind: v.kind, num: v.num, str: strings.Clone(v.str)}
}

// MarshalBinary returns the stored form.
func (v Value) MarshalBinary() ([]byte, error) { return Append(make([]byte, 0, Size(v)), v), nil }

// UnmarshalBinary reads what MarshalBinary returned.
func (v *Value) UnmarshalBinary(stored []byte) error {
	s := string(stored)
	err := Check(s)
	if err == nil {
		*v = Load(s)
	}
	return err
}
