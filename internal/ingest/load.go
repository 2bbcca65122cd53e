package ingest

import (
	"cmp"
	"errors"
	"io"

	"github.com/tidwall/gjson"

	"github.com/grainmill/grainmill/internal/app"
	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/records"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// Loading says how records become writes. With no field named, it reads what scan prints or, given Key and
// Map, what get prints of a map.
type Loading struct {
	Key         *string // one grain for every record
	KeyField    string
	Map         string // write entries of this map, not grains' values
	MapKeyField string
	ValueField  string // without it, the value is the whole record
}

// Writes reads values, or entries of a map, for a table.
func Writes(r io.Reader, format records.Format, table *app.Table, l Loading) (Source, error) {
	switch {
	case l.Map == "" && (l.Key != nil || l.MapKeyField != ""):
		return nil, fault.Invalid.Errorf("one key for all records, or a map key field, needs the name of a map")
	case l.Map != "" && l.Key == nil && l.MapKeyField == "":
		return nil, fault.Invalid.Errorf("to load a map, give the key of one grain, or the field that holds the map key")
	case l.Key == nil:
		l.KeyField = cmp.Or(l.KeyField, "key")
	default:
		l.MapKeyField = cmp.Or(l.MapKeyField, "key")
	}
	keyer, err := records.NewKeyer(&app.Topic{Name: table.Name, KeyType: table.KeyType}, records.Keying{Key: l.Key, KeyField: l.KeyField})
	if err != nil {
		return nil, err
	}
	options := records.Options{Format: format, Required: keyer.Fields()}
	for _, field := range []string{l.MapKeyField, l.ValueField} {
		if field != "" {
			options.Required = append(options.Required, field)
		}
	}
	if l.paired() {
		options.Optional = []string{"value"}
	}
	reader := records.NewReader(r, options)
	var e wire.Event
	return func() (Item, error) {
		record, err := reader.Next()
		if err == nil {
			err = keyer.Event(record, &e)
		}
		if err != nil {
			return Item{}, err
		}
		return l.item(e.Key, record)
	}, nil
}

// paired reports whether records may be {"key","value"}.
func (l *Loading) paired() bool {
	return l.ValueField == "" && cmp.Or(l.MapKeyField, l.KeyField) == "key"
}

func (l *Loading) item(key string, record records.Record) (Item, error) {
	item := Item{Key: key, Value: record.Value, Line: record.Line}
	if l.MapKeyField != "" {
		var err error
		if item.MapKey, err = mapKeyOf(value.Field(record.Value, l.MapKeyField)); err != nil {
			return Item{}, fault.Invalid.Errorf("line %d: map key field %q: %w", record.Line, l.MapKeyField, err)
		}
	}
	switch {
	case l.ValueField != "":
		if item.Value = value.Field(record.Value, l.ValueField); !item.Value.Exists() {
			return Item{}, fault.Invalid.Errorf("line %d: value field %q: it is missing or null", record.Line, l.ValueField)
		}
	case l.paired() && isPair(record.Value):
		item.Value = value.Field(record.Value, "value")
	}
	return item, nil
}

// mapKeyOf reads a map's key as show.Key gives it, or an integer.
func mapKeyOf(v value.Value) (string, error) {
	switch v.Kind() {
	case value.KindText:
		return v.Text(), nil
	case value.KindInt:
		return v.String(), nil
	}
	var object map[string][]byte
	if v.Decode(&object) != nil || len(object) != 1 || object["base64"] == nil {
		return "", errors.New(`it must be text, an integer or {"base64":"..."}`)
	}
	return string(object["base64"]), nil
}

// isPair reports whether an object that has the field "key" has just one more, "value".
func isPair(object value.Value) bool {
	pair := false
	gjson.Parse(value.Raw(object)).ForEach(func(name, _ gjson.Result) bool {
		if name.Str != "key" {
			pair = name.Str == "value"
			return pair
		}
		return true
	})
	return pair
}
