package appfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/grainmill/grainmill/internal/fault"
)

const maxProblems = 100

type problem struct {
	line, column int // the column is 0 unless the mistake is in a query
	text         string
}

type problems []problem

func (ps *problems) full() bool { return len(*ps) >= maxProblems }

// add records a mistake once, however many aliases lead to it.
func (ps *problems) add(line int, format string, args ...any) {
	ps.addAt(line, 0, fmt.Sprintf(format, args...))
}

func (ps *problems) addAt(line, column int, text string) {
	if p := (problem{line, column, text}); !ps.full() && !slices.Contains(*ps, p) {
		*ps = append(*ps, p)
	}
}

func (ps *problems) err(file string) error {
	if len(*ps) == 0 {
		return nil
	}
	slices.SortStableFunc(*ps, func(a, b problem) int { return cmp.Compare(a.line, b.line) })
	var lines []string
	for _, p := range *ps {
		place := fmt.Sprintf("%s:%d", file, p.line)
		if p.column > 0 {
			place += fmt.Sprintf(":%d", p.column)
		}
		lines = append(lines, place+": "+p.text)
	}
	if ps.full() {
		lines = append(lines, fmt.Sprintf("%s: stopped after %d mistakes", file, maxProblems))
	}
	return fault.Invalid.Errorf("%s", strings.Join(lines, "\n"))
}

// nearest returns the choice of which word looks like a misspelling or a shortening, or "".
func nearest(word string, choices []string) string {
	if len(word) > maxName {
		return ""
	}
	word = strings.ToLower(word)
	best, least := "", 1+max(1, len(word)/3)
	for _, choice := range choices {
		if d := editDistance(word, strings.ToLower(choice)); d < least {
			best, least = choice, d
		}
	}
	for _, choice := range choices {
		if best == "" && len(word) > 2 && (strings.HasPrefix(choice, word) || strings.HasSuffix(choice, word)) {
			best = choice
		}
	}
	return best
}

// editDistance counts the insertions, deletions, changes and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	older, last, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, last, row = last, row, older
		row[0] = i + 1
		for j := range len(b) {
			row[j+1] = 1 + min(last[j], last[j+1], row[j])
			if a[i] == b[j] {
				row[j+1] = last[j]
			} else if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
