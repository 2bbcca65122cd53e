package records

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/pretty"

	"github.com/grainmill/grainmill/internal/value"
	"github.com/grainmill/grainmill/internal/wire"
)

// jsonReader reads a series of JSON values, or the items of a series of arrays.
type jsonReader struct {
	in     *input
	format Format

	begun     bool
	unpack    bool // an array at the top stands for its items
	arrayLine int  // where the open array began, or 0
	afterItem bool
}

func (r *jsonReader) next() (Record, error) {
	in := r.in
	for in.skipSpace() {
		c := in.buf[0]
		switch {
		case r.arrayLine == 0:
			if err := r.atTop(c); err != nil {
				return Record{}, err
			}
			if c != '[' || !r.unpack {
				return r.record()
			}
			r.arrayLine, r.afterItem = in.line, false
		case c == ']':
			r.arrayLine = 0
		case !r.afterItem:
			r.afterItem = true
			return r.record()
		case c == ',':
			r.afterItem = false
		default:
			return Record{}, errorAt(in.line, "invalid JSON: a comma or ] must follow each item of the array")
		}
		in.advanceInLine(1)
	}
	if r.arrayLine != 0 {
		return Record{}, errorAt(in.line, "invalid JSON: the array of line %d is never closed; the file may be cut short", r.arrayLine)
	}
	return Record{}, io.EOF
}

// atTop is called before each value outside an array. The first decides what arrays mean.
func (r *jsonReader) atTop(c byte) error {
	switch first := !r.begun; {
	case c == ',':
		return errorAt(r.in.line, "invalid JSON: a comma between records; remove it, or put [ and ] around them all")
	case first:
		r.begun = true
		if c == '[' {
			return r.firstArray()
		}
	case r.unpack && r.format == Auto:
		return errAfterArray(r.in.line)
	}
	return nil
}

func (r *jsonReader) firstArray() error {
	const ahead = 64 << 10
	in := r.in
	switch r.format {
	case JSONLines: // an array laid out over several lines is no JSON line
		end, _ := in.valueEnd(ahead)
		r.unpack = in.lineAt(end) > in.line && (in.lineAt(in.skipWhile(1, isSpace)) > in.line || json.Valid(in.buf[:end]))
		return nil
	case Auto: // refuse before the first item, if the array is short enough to see past it
		if end, _ := in.valueEnd(ahead); end < ahead && json.Valid(in.buf[:end]) {
			if end = in.skipWhile(end, isSpace); in.has(end) {
				return errAfterArray(in.lineAt(end))
			}
		}
	}
	r.unpack = true
	return nil
}

func errAfterArray(line int) error {
	return errorAt(line, "more follows a JSON array; give the format as jsonl if each array is a record, or as json if each item is")
}

func (r *jsonReader) record() (Record, error) {
	in := r.in
	end, spaced := in.valueEnd(maxAhead + 1)
	text, line := in.buf[:end], in.line
	v, err := value.ParseJSON(wire.View(text))
	switch {
	case err != nil:
		return Record{}, r.explain(text, err)
	case in.broken():
		return Record{}, in.failure()
	case spaced: // the same record gives the same payload, however it was laid out
		in.advance(end)
		v = value.FromValidJSON(wire.View(pretty.UglyInPlace(text)))
	default:
		in.advanceInLine(end)
	}
	return Record{Value: v, Line: line}, nil
}

// explain finds the place and cause of what is wrong with a record.
func (r *jsonReader) explain(text []byte, err error) error {
	in := r.in
	// The space ends a last token, and makes an error there differ from running out of text.
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(append(text[:len(text):len(text)], ' '), new(json.RawMessage)))
	switch {
	case ok && int(syntax.Offset) > len(text) && in.stop != nil:
		return errorAt(in.line, "invalid JSON: the record is never finished; the file may be cut short")
	case ok && !strings.Contains(syntax.Error(), "max depth"):
		at := min(int(syntax.Offset), len(text)) - 1
		in.forgiveTooFar() // the mistake is why the record seemed endless
		if c, size := utf8.DecodeRune(text[at:]); c == 0 || c == utf8.RuneError && size == 1 {
			return errorAt(in.lineAt(at), "%w", errNotUTF8)
		}
		if line := in.lineAt(at); line != in.line {
			return errorAt(in.line, "invalid JSON: the record that begins here breaks on line %d: %w", line, syntax)
		}
		return errorAt(in.line, "invalid JSON: %w", syntax)
	case !utf8.Valid(text):
		return errorAt(in.line, "%w", errNotUTF8)
	}
	return errorAt(in.line, "%w", err)
}

// structural marks the bytes outside a string that valueEnd must look at.
var structural = [256]bool{'"': true, '{': true, '}': true, '[': true, ']': true, ',': true, ' ': true, '\t': true, '\r': true, '\n': true}

// valueEnd returns the length, at least 1, of the JSON value at the start of the input, and whether it
// has space between its tokens. It only matches brackets and quotes, and gives up at about most bytes.
func (in *input) valueEnd(most int) (end int, spaced bool) {
	if c := in.buf[0]; c != '{' && c != '[' && c != '"' {
		return in.skipWhile(1, func(c byte) bool { return !structural[c] }), false
	}
	for depth := 0; end < most && in.has(end); {
		c := in.buf[end]
		if end++; !structural[c] {
			continue
		}
		switch c {
		case '"':
			var closed bool
			if end, closed = in.stringEnd(end, most); !closed {
				return end, spaced
			}
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case ',':
		default:
			spaced = true
		}
		if depth == 0 {
			break
		}
	}
	return end, spaced
}

// stringEnd returns the index after the quote that closes a string, or after a control byte that breaks it.
func (in *input) stringEnd(i, most int) (end int, closed bool) {
	for ; i < most && in.has(i); i++ {
		switch c := in.buf[i]; {
		case c == '"' || c < ' ':
			return i + 1, c == '"'
		case c == '\\' && in.has(i+1):
			i++
		}
	}
	return i, false
}
