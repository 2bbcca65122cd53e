package records

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/grainmill/grainmill/internal/schema"
	"github.com/grainmill/grainmill/internal/value"
)

var decimal = regexp.MustCompile(`^[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?$`)

// numberStyle is what a file has shown so far of how it writes numbers.
type numberStyle struct {
	separator byte
	mark      byte // the decimal mark, or 0 while it is unknown
}

// appendCell appends a cell as JSON of its type: text for a string or an object, and else null if it is empty.
// An error reads on from the cell's text.
func (s *numberStyle) appendCell(b []byte, cell string, typ schema.Type) ([]byte, error) {
	if typ == schema.String || typ == schema.Object {
		return value.AppendJSON(b, value.Text(cell)), nil
	}
	if cell = strings.TrimSpace(cell); cell == "" {
		return append(b, "null"...), nil
	}
	switch typ {
	case schema.Int:
		return appendInteger(b, cell, 32)
	case schema.Long:
		return appendInteger(b, cell, 64)
	case schema.Float:
		return s.appendFloat(b, cell, 32)
	case schema.Double:
		return s.appendFloat(b, cell, 64)
	case schema.Bool:
		switch strings.ToLower(cell) {
		case "true", "yes", "1":
			return append(b, "true"...), nil
		case "false", "no", "0":
			return append(b, "false"...), nil
		}
		return b, errors.New("is not a bool; write true or false")
	}
	return b, fmt.Errorf("has the unknown type %q", typ)
}

func appendInteger(b []byte, cell string, bits int) ([]byte, error) {
	// Spreadsheets write 12 as 12.0 or 12.00. With three zeros it could be twelve thousand.
	if i := strings.IndexAny(cell, ".,"); i >= 0 && (cell[i+1:] == "0" || cell[i+1:] == "00") {
		cell = cell[:i]
	}
	n, err := strconv.ParseInt(cell, 10, bits)
	if err != nil {
		return b, fmt.Errorf("is not a whole number that fits %d bits; write it in plain digits", bits)
	}
	return strconv.AppendInt(b, n, 10), nil
}

func (s *numberStyle) appendFloat(b []byte, cell string, bits int) ([]byte, error) {
	plain := strings.Replace(cell, ",", ".", 1)
	f, err := strconv.ParseFloat(plain, 64)
	if err == nil && bits == 32 {
		_, err = strconv.ParseFloat(plain, 32)
	}
	if err != nil || strings.ContainsAny(cell, "xXnN_") { // ParseFloat also takes hex, NaN and Inf
		return b, fmt.Errorf("is not a number that fits %d bits; write it like -1234.5, with no unit or thousands mark", bits)
	}
	if i := strings.IndexAny(cell, ".,"); i >= 0 && !s.isDecimalMark(cell[:i], cell[i], cell[i+1:]) {
		return b, errors.New("could have a decimal mark or a thousands mark; remove a thousands mark, or add a 0 to the decimals")
	}
	return value.AppendJSON(b, value.Float(f)), nil
}

// isDecimalMark judges a number such as 1,234 or 1.234 by the numbers before it. With none to go by, a
// point is decimal, except in a file with semicolons, which come from where it marks thousands.
func (s *numberStyle) isDecimalMark(whole string, mark byte, fraction string) bool {
	whole = strings.TrimLeft(whole, "+-")
	switch {
	case len(fraction) != 3 || strings.ContainsAny(fraction, "eE") || whole == "" || len(whole) > 3 || whole[0] == '0':
		s.mark = mark
		return true
	case s.mark != 0:
		return mark == s.mark
	}
	return mark == '.' && s.separator != ';'
}
