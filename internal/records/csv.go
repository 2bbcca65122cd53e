package records

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/plural"
	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

type column struct {
	name   string // empty if the header leaves it blank
	prefix string // the name as JSON, with its colon
	typ    schema.Type
}

// csvReader reads the rows below a header as JSON objects.
type csvReader struct {
	in         *input
	header     header
	headerLine int
	columns    []column
	numbers    numberStyle

	cells []string
	json  []byte
}

func newCSVReader(in *input, options Options) (*csvReader, error) {
	if end := in.lineEnd(0); bytes.HasPrefix(bytes.TrimLeft(in.buf[:end], " \t["), []byte(`{"`)) {
		return nil, errorAt(in.line, "this is JSON, but the file is read as CSV; give the format as json or jsonl")
	}
	h, err := in.findHeader(options.Required)
	if err != nil {
		return nil, err
	}
	if len(h.names) == 0 {
		return nil, io.EOF
	}
	if h.end < maxAhead {
		in.forgiveTooFar() // under a wrong separator, a quote may have seemed never to close
	}
	in.advance(h.start)
	if err := h.check(in, options); err != nil {
		return nil, err
	}
	r := &csvReader{in: in, header: h, headerLine: in.line, numbers: numberStyle{separator: h.separator}}
	in.advance(h.end - h.start)
	return r, r.nameColumns(options)
}

func (r *csvReader) nameColumns(options Options) error {
	r.columns = make([]column, len(r.header.names))
	for i, name := range r.header.names {
		r.columns[i].name = strings.TrimSpace(name)
	}
	fields := slices.Concat(slices.Sorted(maps.Keys(options.Types)), options.Optional, options.Required)
	for _, field := range fields {
		if i := r.header.column(field); i >= 0 && !slices.Contains(fields, r.header.names[i]) {
			r.columns[i].name = field
		}
	}
	seen := map[string]int{}
	for i := range r.columns {
		c := &r.columns[i]
		if first, taken := seen[c.name]; taken && c.name != "" {
			return errorAt(r.headerLine, "columns %d and %d are both named %.60q; rename one", first+1, i+1, c.name)
		}
		seen[c.name] = i
		c.prefix, c.typ = value.Text(c.name).String()+":", options.Types[c.name]
	}
	return nil
}

func (r *csvReader) next() (Record, error) {
	in := r.in
	for in.skipBlankLines() {
		line := in.line
		cells, end, err := in.splitRow(r.cells[:0], 0, r.header.separator)
		switch r.cells = cells; {
		case err != nil:
			return Record{}, errorAt(line, "%w", err)
		case in.broken():
			return Record{}, in.failure()
		case !utf8.Valid(in.buf[:end]):
			return Record{}, errorAt(line, "%w", errNotUTF8)
		}
		in.advance(end)
		if filled := trimRow(cells); len(filled) > 0 {
			if err := r.checkShape(line, cells, filled); err != nil {
				return Record{}, err
			}
			return r.record(line, cells)
		}
	}
	return Record{}, io.EOF
}

func (r *csvReader) checkShape(line int, cells, filled []string) error {
	const mismatch = "the header on line %d has %s, but this row has %d; "
	switch want := len(r.columns); {
	case len(filled) > want:
		return errorAt(line, mismatch+"quote any cell that holds %q, and remove any rows above the true header",
			r.headerLine, plural.Of(want, "column"), len(filled), r.header.separator)
	case len(cells) < want:
		return errorAt(line, mismatch+"complete or remove it", r.headerLine, plural.Of(want, "column"), len(cells))
	case want > 1 && slices.Equal(filled, r.header.names):
		return errorAt(line, "this row repeats the header; remove it")
	case isTotal(cells):
		return errorAt(line, "this row looks like a total of those above; remove it, or if it is a record, fill its empty cells")
	}
	return nil
}

func (r *csvReader) record(line int, cells []string) (Record, error) {
	b := append(r.json[:0], '{')
	for i := range r.columns {
		c := &r.columns[i]
		if c.name == "" {
			if cells[i] != "" {
				return Record{}, errorAt(line, "column %d holds %.60q but has no name; name it in the header on line %d", i+1, cells[i], r.headerLine)
			}
			continue
		}
		if len(b) > 1 {
			b = append(b, ',')
		}
		var err error
		if b, err = r.numbers.appendCell(append(b, c.prefix...), cells[i], c.typ); err != nil {
			return Record{}, errorAt(line, "field %q: %.60q %w", c.name, cells[i], err)
		}
	}
	r.json = append(b, '}')
	return Record{Value: value.FromValidJSON(string(r.json)), Line: line}, nil
}

// isTotal knows a spreadsheet's row of sums by its label, and by the columns that it leaves empty.
func isTotal(cells []string) bool {
	label := strings.TrimSuffix(cells[0], ":")
	return slices.ContainsFunc(totalLabels, func(l string) bool { return strings.EqualFold(l, label) }) && slices.Contains(cells, "")
}

var totalLabels = []string{"total", "totals", "subtotal", "grand total"}
