package schema

import (
	"strings"

	"github.com/grainmill/grainmill/internal/value"
)

// decodeFlat is Decode for a valid object as programs mostly write it: just the schema's fields, in order,
// with no escape and nothing nested. It takes a fraction of the time of a general walk, which each event
// would pay at its append and again in each query. It reports false for anything else, a misfit included.
func (s Schema) decodeFlat(text string, row Row) bool {
	for i := range s {
		if text[0] == '}' {
			return false
		}
		name, rest, ok := cutPlainString(skipSpace(text[1:])) // past the brace or the comma
		if !ok || name != s[i].Name {
			return false
		}
		cell, rest, ok := s[i].Type.cutCell(skipSpace(skipSpace(rest)[1:])) // past the colon
		if !ok {
			return false
		}
		if text = skipSpace(rest); row != nil {
			row[i] = cell
		}
	}
	return text[0] == '}'
}

func (t Type) cutCell(text string) (cell value.Value, rest string, ok bool) {
	switch c := text[0]; {
	case c == 'n':
		return cell, text[len("null"):], true
	case t == String:
		plain, rest, ok := cutPlainString(text)
		return value.Text(plain), rest, ok
	case t == Bool && c == 't':
		return yes, text[len("true"):], true
	case t == Bool && c == 'f':
		return no, text[len("false"):], true
	case !t.Numeric() || c != '-' && (c < '0' || c > '9'):
		return cell, "", false
	}
	end := 1
	for text[end] > ' ' && text[end] != ',' && text[end] != '}' {
		end++
	}
	cell, err := t.number(text[:end])
	return cell, text[end:], err == nil
}

func cutPlainString(text string) (plain, rest string, ok bool) {
	if text[0] != '"' {
		return "", "", false
	}
	end := 1 + strings.IndexByte(text[1:], '"')
	return text[1:end], text[end+1:], strings.IndexByte(text[:end], '\\') < 0
}

func skipSpace(text string) string {
	for text[0] <= ' ' {
		text = text[1:]
	}
	return text
}
