package show

import (
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/value"
)

// Key shows a key in its type. A map's key is of type app.KeyString, and yet may be any bytes. No JSON string
// holds those that are not UTF-8, so such a key is {"base64":"..."}, which no text can be taken for.
func Key(keys app.KeyType, key string) value.Value {
	if keys == app.KeyString && !utf8.ValidString(key) {
		return value.FromValidJSON(`{"base64":` + app.KeyBytes.Value(key).String() + `}`)
	}
	return keys.Value(key)
}

// grainKey shows a key as text if a deploy has removed its table.
func grainKey(a *app.App, table, key string) value.Value {
	if t, err := a.Table(table); err == nil {
		return Key(t.KeyType, key)
	}
	return Key(app.KeyString, key)
}
