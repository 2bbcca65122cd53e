package records

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/wire"
)

const maxColumns = 1 << 14

var unquote = strings.NewReplacer(`""`, `"`, "\r\n", "\n")

// splitRow appends the cells of the CSV row at index i, without advancing, and returns where its line ends.
//
// encoding/csv cannot try one row with several separators, does not bound a row, and does not tell a
// quoted cell, which keeps the space around its text, from a bare one, which loses it.
func (in *input) splitRow(cells []string, i int, separator byte) (_ []string, end int, err error) {
	padding := func(c byte) bool { return c != separator && (c == ' ' || c == '\t') }
	for ; len(cells) < maxColumns; i++ {
		var cell string
		if i = in.skipWhile(i, padding); in.has(i) && in.buf[i] == '"' {
			if cell, i, err = in.quotedCell(i + 1); err != nil {
				return cells, i, err
			}
			i = in.skipWhile(i, padding)
		} else {
			start := i
			for in.has(i) && in.buf[i] != separator && !isLineEnd(in.buf[i]) {
				i++
			}
			cell = strings.TrimRight(wire.View(in.buf[start:i]), " \t")
		}
		cells = append(cells, cell)
		if !in.has(i) || isLineEnd(in.buf[i]) {
			return cells, i, nil
		}
		if in.buf[i] != separator {
			return cells, i, fmt.Errorf(`cell %d goes on after its closing quote; close each quote, and write "" for one inside a cell`, len(cells))
		}
	}
	return cells, i, fmt.Errorf("the row has more than %d cells, which is the limit", maxColumns)
}

// quotedCell reads a cell from after its opening quote to after its closing one.
func (in *input) quotedCell(start int) (cell string, end int, err error) {
	plain := true
	for end = start; in.has(end); end++ {
		switch c := in.buf[end]; {
		case c == '\r':
			plain = false
		case c != '"':
		case in.has(end+1) && in.buf[end+1] == '"':
			plain = false
			end++
		case plain:
			return wire.View(in.buf[start:end]), end + 1, nil
		default:
			return unquote.Replace(wire.View(in.buf[start:end])), end + 1, nil
		}
	}
	return "", end, errors.New(`a quote is never closed; close it, and write "" for a quote inside a cell`)
}

// trimRow drops the empty cells at the end of a row, so that a blank row has none.
func trimRow(cells []string) []string {
	for i, cell := range slices.Backward(cells) {
		if cell != "" {
			return cells[:i+1]
		}
	}
	return nil
}
