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
	candidates, named := in.readSepLine(), len(required) > 0
	var likeliest header
	fallback := candidates[0]
	onlyTitles := true // no line but the first had several cells
	underTitle := true // and this one is the first or second, or follows a blank line or a # comment
	for n, start := 0, 0; n <= maxTitles && in.has(start); n++ {
		if readings := in.readings(start, candidates, required); len(readings) > 0 {
			best := readings[0]
			sameTable := slices.ContainsFunc(readings, func(h header) bool { return h.separator == likeliest.separator })
			switch {
			case sameTable && (!named || len(best.names) <= len(likeliest.names)):
				return likeliest, nil // a table whose first row is wrong must not lose its header
			case best.fits && (named || underTitle):
				return best, in.checkSeparator(readings)
			case likeliest.names == nil && (named || n == 0):
				likeliest = best
			case best.fits || underTitle:
				fallback = best.separator // so that these rows are refused, not read as one column
			}
			onlyTitles = onlyTitles && n == 0
		}
		end, comment := in.lineEnd(start), in.buf[start] == '#'
		start = in.nextRow(end, candidates)
		underTitle = onlyTitles && (n == 0 || comment || in.lineAt(start) > in.lineAt(end)+1)
	}
	if likeliest.names != nil {
		return likeliest, nil
	}
	return in.firstRow(candidates, fallback)
}

// readSepLine returns the separators that the file may use, and passes a line that names one.
func (in *input) readSepLine() string {
	end := in.lineEnd(0)
	match := sepLine.FindSubmatch(in.buf[:min(end, 1<<10)])
	if match == nil {
		return separators
	}
	in.advance(end)
	in.skipBlankLines()
	return string(match[1])
}

func (in *input) checkSeparator(readings []header) error {
	if len(readings) < 2 || readings[0].rank() != readings[1].rank() {
		return nil
	}
	return errorAt(in.lineAt(readings[0].start), "the separator could be %q or %q; add a first line such as sep=%c",
		readings[0].separator, readings[1].separator, readings[0].separator)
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
	for i, separator := range []byte(separators) {
		cells, end, err := in.splitRow(nil, start, separator)
		if i > 0 && len(cells) == 1 {
			continue // a single column counts as separated by the first
		}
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

// firstRow reads the first row as the header, by the separator that gives it the most names, if any does.
func (in *input) firstRow(separators string, fallback byte) (header, error) {
	start := in.nextRow(0, separators)
	if readings := in.readings(start, separators, nil); len(readings) > 0 {
		return readings[0], nil
	}
	if end := in.lineEnd(start); end > start && strings.IndexByte(separators, in.buf[end-1]) >= 0 {
		fallback = in.buf[end-1] // one name, and a separator after it
	}
	cells, end, err := in.splitRow(nil, start, fallback)
	if err != nil {
		return header{}, errorAt(in.lineAt(start), "%w", err)
	}
	return header{names: trimRow(cells), separator: fallback, start: start, end: end}, nil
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
