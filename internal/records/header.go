package records

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grainmill/grainmill/internal/wire"
)

const (
	separators = ",;\t|"
	maxTitles  = 20 // lines that may stand above the header
)

// sepLine is the first line by which a file tells Excel its separator.
var sepLine = regexp.MustCompile(`^(?i)"?sep=([\t -!#-~])"?[,;\t ]*$`)

// header is one reading of a line as the header.
type header struct {
	names      []string
	separator  byte
	start, end int  // in the input
	fits       bool // the next row has a cell for each name, and no more
}

// findHeader returns the first row that could be the header and that the row after it fits. If there
// is none it returns the likeliest, so that the error comes from the row that is wrong.
//
// Where fields are required, the header is a row that has them, whatever stands above it. Otherwise it
// has two names or more, and only what is plainly a title may stand above it.
func (in *input) findHeader(required []string) (header, error) {
	candidates := separators
	end := in.lineEnd(0)
	if match := sepLine.FindSubmatch(in.buf[:end]); match != nil {
		candidates = string(match[1])
		in.advance(end)
		in.skipBlankLines()
	}
	var likeliest header
	apart := true // the line is the first or second, or follows a blank one
	for n, start := 0, 0; n <= maxTitles && in.has(start); n++ {
		readings := in.readings(start, candidates, required)
		switch {
		case len(readings) == 0 || len(required) == 0 && !apart:
		case !readings[0].fits:
			if likeliest.names == nil && (n == 0 || len(required) > 0) {
				likeliest = readings[0]
			}
		case len(readings) > 1 && readings[0].rank() == readings[1].rank() && !slices.Equal(readings[0].names, readings[1].names):
			return header{}, errorAt(in.lineAt(start), "the separator could be %q or %q; add a first line such as sep=%c",
				readings[0].separator, readings[1].separator, readings[0].separator)
		case likeliest.names != nil && likeliest.separator == readings[0].separator && len(required) == 0:
			return likeliest, nil // a table whose first row is wrong must not lose its header
		default:
			return readings[0], nil
		}
		end := in.lineEnd(start)
		next := in.nextRow(end, candidates)
		apart, start = n == 0 || in.lineAt(next) > in.lineAt(end)+1, next
	}
	if likeliest.names != nil {
		return likeliest, nil
	}
	return in.firstRow(candidates)
}

// nextRow returns the start of the first line after index i that holds more than space and separators.
func (in *input) nextRow(i int, separators string) int {
	i = in.skipWhile(i, func(c byte) bool { return isSpace(c) || strings.IndexByte(separators, c) >= 0 })
	for in.has(i) && i > 0 && !isLineEnd(in.buf[i-1]) {
		i--
	}
	return i
}

// readings returns the ways in which the row at start could be the header, the best first.
func (in *input) readings(start int, separators string, required []string) []header {
	var readings []header
	for _, separator := range []byte(separators) {
		cells, end, err := in.splitRow(nil, start, separator)
		h := header{names: trimRow(cells), separator: separator, start: start, end: end}
		if err != nil || h.lacks(required) != "" || len(required) == 0 && len(h.names) < 2 {
			continue
		}
		next := in.nextRow(end, string(separator))
		cells, _, err = in.splitRow(nil, next, separator)
		h.fits = err == nil && in.has(next) && len(cells) >= len(h.names) && len(trimRow(cells)) <= len(h.names)
		readings = append(readings, h)
	}
	slices.SortStableFunc(readings, func(a, b header) int { return b.rank() - a.rank() })
	return readings
}

func (h header) rank() int {
	if h.fits {
		return maxColumns + len(h.names)
	}
	return len(h.names)
}

// firstRow reads the first row as the header, by the separator that gives it the most names.
func (in *input) firstRow(separators string) (header, error) {
	start := in.nextRow(0, separators)
	if readings := in.readings(start, separators, nil); len(readings) > 0 {
		return readings[0], nil
	}
	cells, end, err := in.splitRow(nil, start, separators[0])
	if err != nil {
		return header{}, errorAt(in.lineAt(start), "%w", err)
	}
	return header{names: trimRow(cells), separator: separators[0], start: start, end: end}, nil
}

// column returns the index of a field, in another letter case if it is not there in its own, or -1.
func (h header) column(field string) int {
	if i := slices.Index(h.names, field); i >= 0 {
		return i
	}
	return slices.IndexFunc(h.names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), field) })
}

// lacks returns the first of the fields that h does not have, or "".
func (h header) lacks(fields []string) string {
	for _, field := range fields {
		if h.column(field) < 0 {
			return field
		}
	}
	return ""
}

// check refuses a header that is more likely something else. The input stands at its start.
func (h header) check(in *input, options Options) error {
	text := wire.View(in.buf[:h.end-h.start])
	named := len(options.Required) > 0
	switch lacking := h.lacks(options.Required); {
	case !utf8.ValidString(text) || strings.Contains(text, "\x00"):
		return errorAt(in.line, "%w", errNotUTF8)
	case strings.HasPrefix(strings.TrimLeft(text, " \t["), `{"`):
		return errorAt(in.line, "this is JSON, but the file is read as CSV; remove any text above it, or give the format as jsonl")
	case options.Format == Auto && !h.fits && (lacking != "" && len(h.names) < 2 || !named && !h.hasRows(in)):
		return errorAt(in.line, "%.60q is neither JSON nor the header of a table; if this is CSV, give the format as csv", text)
	case lacking != "":
		return errorAt(in.line, "the header has no column %q; it has %.200q", lacking, strings.Join(h.names, ", "))
	case !named:
		if i := slices.IndexFunc(h.names, decimal.MatchString); i >= 0 {
			return errorAt(in.line, "%.60q is a number, so this row looks like data; begin the file with a row of column names", h.names[i])
		}
	}
	return nil
}

// hasRows reports whether h has several columns and anything follows it.
func (h header) hasRows(in *input) bool {
	return len(h.names) > 1 && in.has(in.nextRow(h.end-h.start, string(h.separator)))
}
