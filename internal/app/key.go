package app

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/value"
)

// KeyType is the type of a topic's or a table's keys. In Go every key is a string: the text itself, a
// long in decimal, or the raw bytes. In JSON, URLs and commands a bytes key is written in base64.
type KeyType string

// The key types.
const (
	KeyString KeyType = "string"
	KeyLong   KeyType = "long"
	KeyBytes  KeyType = "bytes"
)

// Canonical checks a key and returns its one spelling, so that "007" and "7" name the same long.
func (t KeyType) Canonical(key string) (string, error) {
	if len(key) > limit.Key {
		return "", limit.Check("the key", len(key), limit.Key)
	}
	switch t {
	case KeyString:
		if !utf8.ValidString(key) {
			return "", fmt.Errorf("key %q is not UTF-8 text; use key_type bytes for such keys", key)
		}
	case KeyLong:
		n, err := strconv.ParseInt(key, 10, 64)
		if err != nil {
			return "", fmt.Errorf("key %q is not a long (a 64-bit integer)", key)
		}
		if key[0] <= '0' { // a sign or a leading zero
			return strconv.FormatInt(n, 10), nil
		}
	}
	return key, nil
}

// Parse reads a key as it is written in JSON text, a URL or a command.
func (t KeyType) Parse(text string) (string, error) {
	if t == KeyBytes {
		raw, err := base64.RawStdEncoding.DecodeString(plainBase64.Replace(text))
		if err != nil {
			return "", fmt.Errorf("key %q is not base64, as a bytes key must be", text)
		}
		text = string(raw)
	}
	return t.Canonical(text)
}

// plainBase64 lets the URL alphabet pass, and makes padding optional.
var plainBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "")

// FromField makes a key from a field of a JSON payload.
func (t KeyType) FromField(v value.Value) (string, error) {
	raw := value.Raw(v)
	switch {
	case !v.Exists():
		return "", errors.New("it is missing or null")
	case v.Kind() == value.KindText:
		return t.Parse(raw)
	case v.Kind() == value.KindJSON && (raw[0] == '{' || raw[0] == '['):
		return "", errors.New("it is an object or an array, not a key")
	}
	return t.Parse(v.String())
}

// Value returns a canonical key as the value that JSON shows: text, a number or base64.
func (t KeyType) Value(key string) value.Value {
	switch t {
	case KeyLong:
		n, _ := strconv.ParseInt(key, 10, 64)
		return value.Int(n)
	case KeyBytes:
		return value.Bytes([]byte(key))
	}
	return value.Text(key)
}
