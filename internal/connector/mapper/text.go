package mapper

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// The text format has no escapes, so nothing that matches one of these can stand inside a value.
var (
	betweenPairs  = regexp.MustCompile(`,\r?\n`)
	betweenEvents = regexp.MustCompile(`\r?\n~{10}(?:\r?\n|$)`)
)

func (d *Decoder) readText() error {
	d.records = func(message string, emit func(value.Value) error) error {
		if len(d.picks) == 0 {
			return emit(value.Text(message))
		}
		for i, event := range betweenEvents.Split(message, -1) {
			if i > 0 && strings.TrimSpace(event) == "" {
				continue
			}
			record, err := readPairs(event)
			if err == nil {
				err = emit(record)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	return nil
}

func readPairs(event string) (value.Value, error) {
	b := append(make([]byte, 0, len(event)+32), '{')
	for _, pair := range betweenPairs.Split(event, -1) {
		name, text, ok := strings.Cut(pair, ":")
		if !ok {
			if strings.TrimSpace(pair) == "" {
				continue
			}
			return value.Value{}, fmt.Errorf("%.60q is not name:value", pair)
		}
		cell := value.Text(strings.TrimSpace(text))
		switch text = cell.Text(); {
		case text == "null":
			cell = value.Value{}
		case len(text) > 1 && (text[0] == '"' || text[0] == '\'') && text[len(text)-1] == text[0]:
			cell = value.Text(text[1 : len(text)-1])
		}
		b = value.AppendJSON(appendName(b, strings.TrimSpace(name)), cell)
	}
	return value.FromValidJSON(wire.View(append(b, '}'))), nil
}

var errSeparator = errors.New("it holds a separator of the text format, which has no escapes; use the json or the xml mapper")

func textEncoder(s Spec) (Encoder, error) {
	return func(e *Event) (b []byte, _ error) {
		if !isObject(e.payload) {
			return []byte(plain(schema.Object, e.payload)), nil
		}
		err := e.each(s.Schema, func(name string, t schema.Type, cell value.Value) error {
			text := plain(t, cell)
			if cell.Kind() == value.KindText {
				text = `"` + text + `"`
			}
			if strings.ContainsAny(name, ":\r\n") || strings.Contains(text, "\n") && (betweenPairs.MatchString(text) || betweenEvents.MatchString(text)) {
				return errSeparator
			}
			if len(b) > 0 {
				b = append(b, ",\n"...)
			}
			b = append(append(append(b, name...), ':'), text...)
			return nil
		})
		return b, err
	}, nil
}
