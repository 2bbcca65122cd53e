// Package records reads users' files of records, in JSON Lines, JSON or CSV, and makes events of them.
//
// A file is read as a stream, in memory bounded by the size of one record. Every complaint about a
// file is of class fault.Invalid and begins with its line.
package records

import (
	"errors"
	"io"

	"github.com/grainmill/grainmill/internal/fault"
	"github.com/grainmill/grainmill/internal/limit"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

// Record is one JSON value, or one CSV row as a JSON object.
type Record struct {
	// Value stays valid, but shares a buffer with its neighbours: use value.Clone to keep it for long.
	Value value.Value
	Line  int // where it begins, from 1
}

// Options says how to read a file. All but Format concern CSV alone, where a column that bears the
// name of a field in another letter case gets the spelling given here.
type Options struct {
	Format   Format
	Required []string               // fields that the header must have, such as Keyer.Fields
	Optional []string               // fields that it may have, such as those that subscriptions re-key by
	Types    map[string]schema.Type // fields whose cells are not left as text
}

// Reader reads the records of one file.
type Reader struct {
	in      *input
	options Options
	next    func() (Record, error)
	err     error
}

// NewReader returns a reader of r, which holds UTF-8, or UTF-16 with a byte order mark.
func NewReader(r io.Reader, options Options) *Reader {
	return &Reader{in: newInput(r), options: options}
}

// Next returns the next record, or io.EOF after the last. After an error it returns that error again.
func (r *Reader) Next() (Record, error) {
	if r.err != nil {
		return Record{}, r.err
	}
	record, err := r.read()
	switch {
	// A decoder takes input that stops for any reason as the end, so its result may be of half a record.
	case r.in.broken():
		r.err = r.in.failure()
	case err != nil:
		r.err = err
	default:
		if err := limit.Check("the record", value.Size(record.Value)-1, limit.Value); err != nil {
			r.err = errorAt(record.Line, "%w", err)
			break
		}
		return record, nil
	}
	return Record{}, r.err
}

func (r *Reader) read() (Record, error) {
	if r.next != nil {
		return r.next()
	}
	if !r.in.skipBlankLines() {
		return Record{}, io.EOF
	}
	if format := r.options.Format; format == CSV || format == Auto && !r.looksLikeJSON() {
		rows, err := newCSVReader(r.in, r.options)
		if err != nil {
			return Record{}, err
		}
		r.next = rows.next
	} else {
		r.next = (&jsonReader{in: r.in, format: format}).next
	}
	return r.next()
}

var errNotUTF8 = errors.New("this is not UTF-8 text; save the file as UTF-8")

func errorAt(line int, format string, args ...any) error {
	return fault.Invalid.Errorf("line %d: "+format, append([]any{line}, args...)...)
}
