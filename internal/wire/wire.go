// Package wire holds the flat encodings of events, messages and effects. The same bytes cross the plugin
// link, sit in mailboxes and fill topic blocks, so most are moved without being decoded.
package wire

import (
	"encoding/binary"
	"errors"
	"unsafe"

	"github.com/grainmill/grainmill/internal/value"
)

// ErrMalformed reports bytes that end too soon or break their format.
var ErrMalformed = errors.New("malformed encoding")

// View returns b as a string without a copy. b must not change while the string is in use.
func View(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

// Bytes returns s as bytes without a copy. They must not be changed.
func Bytes(s string) []byte { return unsafe.Slice(unsafe.StringData(s), len(s)) }

// AppendUint appends n as a varint.
func AppendUint(b []byte, n uint64) []byte {
	if n < 0x80 {
		return append(b, byte(n))
	}
	return binary.AppendUvarint(b, n)
}

// AppendFixed appends n in 8 bytes.
func AppendFixed(b []byte, n uint64) []byte { return binary.LittleEndian.AppendUint64(b, n) }

// AppendBool appends one byte.
func AppendBool(b []byte, x bool) []byte { return append(b, flag(x, 1)) }

// AppendString appends s behind its length.
func AppendString(b []byte, s string) []byte { return append(AppendUint(b, uint64(len(s))), s...) }

// AppendValue appends v behind its length.
func AppendValue(b []byte, v value.Value) []byte {
	return value.Append(AppendUint(b, uint64(value.Size(v))), v)
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}

// Reader takes apart what the Append functions wrote. Strings share the input's memory. After a
// malformed field every read gives zero, so callers check Err once.
type Reader struct {
	text   string
	at     int // moving a string instead would cost each read a write barrier
	failed bool
}

// NewReader reads s.
func NewReader(s string) Reader { return Reader{text: s} }

// More reports whether any bytes are left.
func (r *Reader) More() bool { return r.at < len(r.text) }

// Rest returns the bytes that are left.
func (r *Reader) Rest() string { return r.text[r.at:] }

// Err returns ErrMalformed if any read has failed.
func (r *Reader) Err() error {
	if r.failed {
		return ErrMalformed
	}
	return nil
}

// Fail marks the input as malformed.
func (r *Reader) Fail() { r.at, r.failed = len(r.text), true }

// Take reads n bytes.
func (r *Reader) Take(n uint64) string {
	if n > uint64(len(r.text)-r.at) {
		r.Fail()
		return ""
	}
	r.at += int(n)
	return r.text[r.at-int(n) : r.at]
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if s := r.Take(1); s != "" {
		return s[0]
	}
	return 0
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads a varint.
func (r *Reader) Uint() uint64 {
	if at := r.at; at < len(r.text) && r.text[at] < 0x80 {
		r.at++
		return uint64(r.text[at])
	}
	n, size := binary.Uvarint(Bytes(r.Rest()))
	if size <= 0 {
		r.Fail()
		return 0
	}
	r.at += size
	return n
}

// Uint32 reads a varint that holds an id.
func (r *Reader) Uint32() uint32 { return uint32(r.Uint()) }

// Int reads a varint that holds a count.
func (r *Reader) Int() int { return int(r.Uint()) }

// Fixed reads what AppendFixed wrote.
func (r *Reader) Fixed() uint64 {
	if s := r.Take(8); len(s) == 8 {
		return binary.LittleEndian.Uint64(Bytes(s))
	}
	return 0
}

// Time reads a time in Unix milliseconds, written with AppendFixed.
func (r *Reader) Time() int64 { return int64(r.Fixed()) }

// Text reads what AppendString wrote.
func (r *Reader) Text() string { return r.Take(r.Uint()) }

// Value reads what AppendValue wrote. JSON from outside needs value.Check too.
func (r *Reader) Value() value.Value { return value.Load(r.Text()) }
